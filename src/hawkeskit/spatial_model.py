"""A Hawkes process of times and places, with known parameters."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hawkeskit.analysis import intensity
from hawkeskit.analysis.attribution import Attribution
from hawkeskit.analysis.check import Check
from hawkeskit.analysis.forecast import ADVICE, Forecast, default_paths
from hawkeskit.analysis.scenarios import Scenario
from hawkeskit.analysis.spatial.causes import attribute_in_space
from hawkeskit.analysis.spatial.forecast import forecast_of
from hawkeskit.analysis.spatial.maps import Cells, Map
from hawkeskit.analysis.spatial.residuals import check_in_space, residual_map
from hawkeskit.analysis.spatial.scores import Split, split_of
from hawkeskit.arrays import Floats, chance
from hawkeskit.data.events import Events
from hawkeskit.data.region import Region, as_region
from hawkeskit.data.surfaces import GLOBE, PLANE
from hawkeskit.errors import InputError
from hawkeskit.families.spatial.catalogue import Queries
from hawkeskit.families.spatial.likelihood import Likelihood
from hawkeskit.model import Hawkes
from hawkeskit.parts import combinations
from hawkeskit.parts.spatial.backgrounds import Background, Smoothed, Uniform, as_backgrounds
from hawkeskit.parts.spatial.kernels import SpatialKernel
from hawkeskit.parts.spatial.space import Nowhere, Space
from hawkeskit.simulation.future import Future, placed_future
from hawkeskit.simulation.methods import Seed
from hawkeskit.simulation.replica import sequences_named
from hawkeskit.sources.stored import in_memory
from hawkeskit.work import job

_NAMES = {"width": "width", "growth": "width_growth", "exponent": "space_exponent"}


class SpatialHawkes(Hawkes):
    """A linear `Hawkes` whose events have places. Immutable.

    A background event falls in the region by the `background`, and a child around its parent by the
    kernel in `space`. So `baseline` is a rate over the whole region. `branching` counts children
    anywhere, but those outside the region are lost, and `spectral_radius` counts only the rest.

    Parameters
    ----------
    space
        `SpatialGaussian` or `SpatialPowerLaw`, with its values. None is for events with no places
        whose completeness changes.
    region, lonlat
        As for `Events`; and whether its corners are longitudes and latitudes.
    background
        "uniform" or a `Grid`, for all types or as a list with one for each.
    options
        As for `Hawkes`.
    """

    layout: Space

    def __init__(
        self,
        baseline: Any,
        branching: ArrayLike | None = None,
        kernel: Any = None,
        *,
        space: SpatialKernel | None,
        region: Any = None,
        lonlat: bool = False,
        background: Any = None,
        **options: Any,
    ) -> None:
        super().__init__(baseline, branching, kernel, **options)
        process = self.process
        process.require_recursive()
        present = {
            combinations.RANK: process.low_rank,
            combinations.LINK: not process.linear,
            combinations.GAIN: process.gain,
            combinations.SINCE_LAST: process.schedule.follows_events,
            combinations.OWN_EXPONENTS: getattr(process.marks, "per", None),
        }
        features = {name for name, given in present.items() if given}
        combinations.require_combination({combinations.PLACES, process.delay.feature, *features})
        layout: Space = Nowhere.of(self.n_types)
        if space is not None:
            surface = region.surface if isinstance(region, Region) else GLOBE if lonlat else PLANE
            backgrounds = as_backgrounds(background, Uniform(), self.n_types)
            layout = Space(
                self._known(space, region, backgrounds), backgrounds, as_region(region, surface)
            )
        self._place(layout)

    def _place(self, layout: Space) -> None:
        self.__dict__.update(
            layout=layout, process=replace(self.process, kept=layout.kept(self.marks))
        )

    def _known(self, space: Any, region: Any, backgrounds: tuple[Background, ...]) -> SpatialKernel:
        if isinstance(space, SpatialKernel):
            space = replace(space, growth=space.growth or 0.0)
        if not isinstance(space, SpatialKernel) or None in space.values().values():
            raise InputError(
                f"space is {space!r}. Give a kernel with its values, as SpatialPowerLaw(1.0, 1.5)."
            )
        if space.growth and (self.marks is None or space.reference is None):
            raise InputError("A width that grows needs marks, and the reference at which it holds.")
        if region is None:
            raise InputError("A model with places needs its region.")
        if any(isinstance(background, Smoothed) for background in backgrounds):
            raise InputError("Only a fit can smooth a background. Give 'uniform' or a Grid.")
        return space

    @staticmethod
    def around(plain: Hawkes, layout: Space) -> SpatialHawkes:
        """A model of times, given places. Nothing is checked."""
        model = object.__new__(SpatialHawkes)
        model.__dict__.update(vars(plain))
        model._place(layout)
        return model

    def __repr__(self) -> str:
        return f"Spatial{super().__repr__()[:-1]}, {self.space!r})"

    def arguments(self) -> dict[str, Any]:
        own = {"space": self.space, "background": self.background, "region": self.region}
        return super().arguments() | own | {"lonlat": bool(self.region and self.region.lonlat)}

    @property
    def space(self) -> SpatialKernel | None:
        return self.layout.kernel if self.layout.placed else None

    @property
    def background(self) -> tuple[Background, ...]:
        """Each type's."""
        return self.layout.backgrounds

    @property
    def region(self) -> Region:
        return self.layout.region

    @property
    def spatial_values(self) -> dict[str, float]:
        values = self.space.values() if self.space else {}
        wanted = (name for name in values if name != "growth" or self.marks)
        return {_NAMES[name]: values[name] or 0.0 for name in wanted}

    def _located(self, events: Events) -> Events:
        return self.layout.matched(events)

    def _blank(self, start: float, end: float, sequence: Any) -> Events:
        if sequence is None and len(sequences_named(self.process)) > 1:
            raise InputError("The covariates differ by sequence. Give sequence.")
        blank = super()._blank(start, end, sequence)
        rule = self.completeness
        return blank.replaced(region=self.region, completeness=rule and rule.met())

    def _future(self, known: Events, start: float, end: float) -> Future:
        if not known.times.size and self.marks is not None:
            known = known.replaced(marks=np.empty(0))
        return placed_future(self.process, self.layout, known, start, end)

    def _forecast(
        self,
        one: Events,
        start: float,
        horizon: float,
        paths: int | None,
        level: float,
        seed: Seed,
        marks: Any = None,
    ) -> Forecast:
        level, usual = chance("level", level), horizon * len(one) / (one.duration or horizon)
        future = self._future(one, start, start + horizon)
        paths = default_paths(2 * usual + self.n_types) if paths is None else paths
        options = {"seed": seed, "paths": paths, "marks": marks, "advice": ADVICE}
        drawn = future.draw(self.process, parents=True, **options)
        return forecast_of(Scenario(self.process, future), self.layout, drawn, level)

    def _matched(self, events: Any) -> Any:
        if self.completeness is not None and isinstance(events, Events):
            self.completeness.require_column(events)
        return super()._matched(in_memory(events, "A model with places"))

    def likelihood_of(self, events: Events) -> Likelihood:
        return Likelihood.of(self.process, self.layout, self.matched(events))

    def _require_places(self) -> None:
        if not self.layout.placed:
            raise InputError("The model has no places. Read the events with lonlat or place.")

    def log_likelihood(self, events: Events) -> float:  # type: ignore[override]
        """Of the times and places, in nats: per km^2 for lonlat. Beyond some 30,000 events, trees
        stand in for distant pairs, and it errs by about 2e-6 an event."""
        with job():
            return self.likelihood_of(events).value

    def split_log_likelihood(self, events: Events) -> Split:
        """The log-likelihood in two parts: of the `time`, and of the `place` given the time."""
        with job():
            return split_of(self.likelihood_of(events))

    def intensity(
        self, events: Events, at: Any = None, *, sequence: Any = None, places: Any = None
    ) -> Floats:
        """The rate of each type just before each time, shape (times, types): over the whole region
        or, given `places`, for each unit of area there. One time or one place stands for all."""
        with job():
            likelihood = self.likelihood_of(events)
            run, times = likelihood.catalogue.events.locate(at, sequence)
            if places is None:
                return intensity.intensity(*likelihood.in_time(), run, times)
            self._require_places()
            known = self.layout.surface.checked(places)
            if 1 not in (times.size, len(known)) and times.size != len(known):
                raise InputError(f"There are {times.size:,} times and {len(known):,} places.")
            return self._rates_at(likelihood, run, *np.broadcast_arrays(times[:, None], known))

    def _rates_at(self, likelihood: Likelihood, run: int, times: Floats, places: Floats) -> Floats:
        times, count = times[:, 0], self.n_types
        types = np.tile(np.arange(count), times.size)
        queries = Queries(times.repeat(count), places.repeat(count, axis=0), types, 0 * types + run)
        densities = self.layout.densities(*queries[:3]).reshape(-1, count)
        levels = intensity.baseline_at(self.process, likelihood.catalogue.events, run, times)
        background = levels * densities * self.region.contains(places)[:, None]
        return background + likelihood.excitation_at(queries).reshape(-1, count)

    def integrated_intensity(
        self, events: Events, at: Any = None, *, sequence: Any = None
    ) -> Floats:
        """The counts expected in the region, from the window's start to each time."""
        with job():
            process, own = self.likelihood_of(events).in_time()
            return intensity.integrated_intensity(process, own, *own.locate(at, sequence))

    def background_map(self, cell: float | None = None) -> Map:
        """The mean rate of background events for each unit of area, in cells of this side."""
        self._require_places()
        cells = Cells.of(self.region, cell)
        rates = cells.background(self.layout, self.baseline) / np.maximum(cells.areas, 1e-300)
        per = f"{self.unit or 'unit of time'} and {self.region.surface.area_unit}"
        return Map(cells, {"rate": rates}, f"Background events per {per}")

    def residual_map(self, events: Events, cell: float | None = None) -> Map:
        """In cells of this side: the events observed, those expected, and the difference in
        standard deviations."""
        self._require_places()
        with job():
            return residual_map(self.likelihood_of(events), cell)

    def check(self, events: Events, level: float = 0.05) -> Check:  # type: ignore[override]
        """Test the times, the map and the distances, and name the likely cause of a misfit."""
        with job():
            return check_in_space(
                replace(self.likelihood_of(events), rough=True), chance("level", level)
            )

    def attribute(self, events: Events, top: int = 3) -> Attribution:
        with job():
            return attribute_in_space(self.likelihood_of(events), top)

    def require_times_alone(self) -> None:
        if self.space is None:
            raise InputError("This takes a completeness that does not change. Fit one number.")
        raise InputError(
            "This takes a model of times alone. Fit events.without_places(), or drop --lonlat."
        )
