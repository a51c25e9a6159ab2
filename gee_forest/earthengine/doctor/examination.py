"""Which checks there are, and the order in which they run."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from gee_forest.earthengine.connection import Connection
from gee_forest.earthengine.destinations import Destination
from gee_forest.earthengine.doctor import access, feature_probes, model_probes, scene_probes
from gee_forest.earthengine.doctor.export_probe import export
from gee_forest.earthengine.doctor.feature_probes import GRID
from gee_forest.earthengine.doctor.findings import Finding, attempt
from gee_forest.earthengine.service import Service

# Nothing else works without each of these.
ESSENTIALS = {"sign-in": access.sign_in, "project": access.project, "compute": access.compute}
LOCAL_ROUTE = 'Set route = "local" under [output].'
# Each probe, and what it means if the service answers otherwise.
PROBES: dict[str, tuple[Callable[[Service], str], str]] = {
    "positions": (feature_probes.positions, "Do not use Earth Engine's terrain or sharpening."),
    "arithmetic": (feature_probes.arithmetic, "Do not trust indices that use this operation."),
    "windows": (feature_probes.windows, "Do not use Earth Engine's windows or sharpening."),
    "textures": (feature_probes.textures, "Do not use this texture of Earth Engine's sources."),
    "terrain": (feature_probes.terrain, "Use an elevation model on disk."),
    "sampling": (feature_probes.sampling, "Do not trust maps: plots see other values than they."),
    "medians": (scene_probes.medians, "Keep periods to 64 overpasses."),
    "composites": (scene_probes.composites, "Do not trust composites at the edges of scenes."),
    "mosaics": (scene_probes.mosaics, "Use an elevation model that is one image."),
    "catalogue": (scene_probes.catalogue, "Do not trust composites or terrain correction."),
    "sensors": (scene_probes.sensors, "Do not use this sensor."),
    "products": (scene_probes.products, "Do not use this layer."),
    "trees": (model_probes.trees, LOCAL_ROUTE),
    "models": (model_probes.models, LOCAL_ROUTE),
}


def examine(
    connection: Connection, bucket: Destination | None, *, try_export: bool
) -> Iterator[Finding]:
    for name, check in ESSENTIALS.items():
        yield (finding := attempt(name, partial(check, connection)))
        if finding.verdict == "failed":
            yield Finding("the rest", "skipped", "Mend the failure above first.")
            return
    yield (role := attempt("export role", partial(access.export_role, connection)))
    writable = Finding("bucket", "skipped", "Name one with --to, or with `to` under [export].")
    if bucket:
        writable = attempt("bucket", partial(access.bucket, connection, bucket))
    yield writable
    for name in PROBES:
        yield probe(name, connection)
    if not (bucket and try_export):
        yield Finding("export", "skipped", "Add --to gs://BUCKET/FOLDER to try one small export.")
    elif "failed" in (role.verdict, writable.verdict):
        yield Finding("export", "skipped", "Mend the role or the bucket first.")
    else:
        yield probe_export(connection, bucket)


def probe(name: str, connection: Connection) -> Finding:
    run, if_wrong = PROBES[name]
    with TemporaryDirectory() as scratch:
        return attempt(name, partial(run, Service(connection, GRID, Path(scratch))), if_wrong)


def probe_export(connection: Connection, bucket: Destination) -> Finding:
    return attempt("export", partial(export, connection, bucket), "Do not trust exported files.")
