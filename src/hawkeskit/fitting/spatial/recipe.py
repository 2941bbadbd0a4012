"""What a fit with places is asked for, checked; and the objective that this makes of events."""

from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from hawkeskit.arrays import Floats
from hawkeskit.data.events import Events
from hawkeskit.errors import InputError
from hawkeskit.families.family import too_many
from hawkeskit.families.spatial.catalogue import Catalogue
from hawkeskit.families.spatial.objective import IN_SPACE, IN_TIME, OF_MARKS, SpatialObjective
from hawkeskit.families.spatial.search import Start, given_shape
from hawkeskit.fitting.recipe import Recipe
from hawkeskit.fitting.solve import earlier_of, model_at
from hawkeskit.model import Hawkes
from hawkeskit.parts.combinations import PLACES
from hawkeskit.parts.spatial.backgrounds import Background, Smoothed, as_backgrounds
from hawkeskit.parts.spatial.kernels import SpatialGaussian, SpatialKernel, SpatialPowerLaw
from hawkeskit.parts.spatial.space import Nowhere, Space
from hawkeskit.spatial_model import SpatialHawkes

# Each event has a list of sources for each type.
MAX_TYPES = 50


@dataclass(frozen=True, eq=False)
class SpatialRecipe(Recipe):
    space: SpatialKernel = field(kw_only=True)
    # One for all types, or a list with one for each.
    background: Any = field(kw_only=True)
    # Whether no kernel in space was named, so that a power law may give way to its limit.
    open_space: bool = field(kw_only=True)

    @staticmethod
    def of(recipe: Recipe, events: Events, space: Any, background: Any) -> SpatialRecipe:
        open_space = space is None
        space = SpatialPowerLaw() if open_space else space
        if not isinstance(space, SpatialKernel):
            raise InputError(f"space is {space!r}. Use hk.SpatialPowerLaw() or SpatialGaussian().")
        if recipe.marks is None and space.growth:
            raise InputError("A width that grows needs marks. Give marks= (--marks).")
        if recipe.marks is None:
            space = replace(space, growth=0.0)
        elif space.reference is None:
            space = replace(space, reference=recipe.marks.marks_of(events).min())
        as_backgrounds(background, Smoothed(), events.n_types)
        own = {part.name: getattr(recipe, part.name) for part in fields(Recipe)}
        found = SpatialRecipe(**own, space=space, background=background, open_space=open_space)
        found.require_possible(events.n_types)
        if events.n_types > MAX_TYPES:
            raise too_many("with places", MAX_TYPES, events.n_types)
        return found

    @property
    def by_type(self) -> bool:
        return super().by_type or isinstance(self.background, list | tuple)

    def features(self, streamed: bool) -> set[str]:
        return super().features(streamed) | {PLACES}

    def with_gaussian(self) -> SpatialRecipe:
        space = SpatialGaussian(growth=self.space.growth, reference=self.space.reference)
        return replace(self, space=space, open_space=False)

    def in_time(self) -> Recipe:
        return Recipe(**{part.name: getattr(self, part.name) for part in fields(Recipe)})

    def without_excitation(self, n_types: int) -> SpatialRecipe:
        """Its marks stay, as they say how many events were seen."""
        return replace(self, branching=np.zeros((1, n_types, n_types)))

    def require_ties(self, rule: str) -> None:
        if rule == "merge":
            raise InputError("ties='merge' does not combine with places. Drop one.")

    def objective(self, events: Events) -> SpatialObjective:
        problem, space = self.problem(events.without_places()), Nowhere.of(events.n_types)
        if events.region is not None:
            backgrounds = as_backgrounds(self.background, Smoothed(), events.n_types)
            space = Space(self.space, backgrounds, events.region)  # type: ignore[assignment]
        marks = None if problem.weigher is None else problem.weigher.marks
        catalogue = Catalogue(events, space, problem.schedule, marks)
        return SpatialObjective(problem, self.kernel.settled(problem.source.span), catalogue)

    def model_at(
        self,
        objective: SpatialObjective,
        backgrounds: tuple[Background, ...],
        theta: Floats,
        shape_params: Floats,
    ) -> SpatialHawkes:
        problem, space = objective.problem, objective.catalogue.space
        in_time = np.append(shape_params[IN_TIME], shape_params[OF_MARKS][: problem.n_mark_params])
        plain = model_at(self, problem, theta, in_time)
        kernel = space.kernel.at(shape_params[IN_SPACE], objective.unit)
        return SpatialHawkes.around(plain, replace(space, kernel=kernel, backgrounds=backgrounds))

    def start_at(self, objective: SpatialObjective, model: Hawkes) -> Start:
        """An earlier model, in the objective's terms."""
        wanted = type(objective.catalogue.space.kernel)
        if not (isinstance(model, SpatialHawkes) and type(model.layout.kernel) is wanted):
            raise InputError(f"initial is {model!r}. It must have this fit's kernel in space.")
        earlier = earlier_of(self.family, objective.problem, objective.kernel, model)
        marks = [] if objective.problem.weigher else [0.0]
        spatial = model.layout.kernel.shape_params(objective.unit)
        given, found = (
            given_shape(objective),
            np.concatenate([earlier.shape_params, marks, spatial]),
        )
        return Start(earlier.theta(), np.where(np.isnan(given), found, given))
