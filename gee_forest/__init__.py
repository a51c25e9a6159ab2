"""Forest maps with honest accuracy, from field plots and satellite imagery."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Loaded on use, so that importing the package costs nothing.
_HOMES = {
    "AutoClassifier": "ensembles.vote",
    "AutoRegressor": "ensembles.auto",
    "BayesRegressor": "bayes.regressor",
    "BootstrapSelector": "selection.bootstrap",
    "EarthEngineError": "errors",
    "FrozenModel": "frozen.model",
    "GeeForestError": "errors",
    "InputError": "errors",
    "PearsonSelector": "selection.pearson",
    "StepwiseSelector": "selection.stepwise",
    "Study": "study.study",
    "TopKSelector": "selection.top_k",
    "chm": "lidar.canopy",
    "cluster": "mapping.clusters",
    "demo": "study.demo",
    "doctor": "study.doctor",
    "freeze": "models.freeze",
    "glcm": "local.kernels.texture",
    "init": "study.template",
    "load_model": "frozen.model",
    "predict": "mapping.predict",
    "volume": "trees.volume",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "earthengine":
        return import_module(f"{__name__}.earthengine")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "earthengine", "__version__"]
