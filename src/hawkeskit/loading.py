"""From a model file to the model, of whichever class it is."""

from hawkeskit import storage
from hawkeskit.errors import InputError
from hawkeskit.files import PathLike
from hawkeskit.model import Hawkes
lazy from hawkeskit.spatial_model import SpatialHawkes


def load(path: PathLike) -> Hawkes:
    """Read a model that `Hawkes.save` wrote."""
    try:
        fields = storage.decode(storage.read_json(path))
        return SpatialHawkes(**fields) if "space" in fields else Hawkes(**fields)
    except InputError as error:
        remedy = "Correct the file or save the model again."
        raise InputError(f"Cannot load the model {path}: {error} {remedy}") from None
