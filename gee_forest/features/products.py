"""Earth Engine layers that a study can ask for by name."""

from dataclasses import dataclass, field

from gee_forest.features.sources import AssetBand


@dataclass(frozen=True)
class Product:
    title: str
    feature: str
    band: AssetBand
    resolution_m: float
    credit: str
    # For a land cover: each class's code, and the classes that are forest.
    classes: dict[str, int] = field(default_factory=dict)
    forest: tuple[int, ...] = ()


ELEVATION_MODELS = {
    "copernicus": Product(
        "Copernicus DEM GLO-30",
        "elevation",
        AssetBand("COPERNICUS/DEM/GLO30_2024_1", "DEM", True, "bilinear"),
        30,
        "Produced using Copernicus WorldDEM-30 © DLR e.V. 2010-2014 and © Airbus Defence and Space "
        "GmbH 2014-2018 provided under COPERNICUS by the European Union and ESA; all rights "
        "reserved.",
    ),
    "nasadem": Product(
        "NASADEM",
        "elevation",
        AssetBand("NASA/NASADEM_HGT/001", "elevation", False, "bilinear"),
        30,
        "NASADEM by NASA JPL.",
    ),
    "srtm": Product(
        "SRTM",
        "elevation",
        AssetBand("USGS/SRTMGL1_003", "elevation", False, "bilinear"),
        30,
        "SRTM by NASA and the U.S. Geological Survey.",
    ),
}
LAND_COVERS = {
    "worldcover": Product(
        "ESA WorldCover 2021",
        "land_cover",
        AssetBand("ESA/WorldCover/v200", "Map", True),
        10,
        "© ESA WorldCover project 2021 / Contains modified Copernicus Sentinel data (2021) "
        "processed by ESA WorldCover consortium.",
        classes={
            "trees": 10,
            "shrubs": 20,
            "grass": 30,
            "crops": 40,
            "built": 50,
            "bare": 60,
            "snow": 70,
            "water": 80,
            "wetland": 90,
            "mangroves": 95,
            "moss": 100,
        },
        forest=(10, 95),
    ),
}
CANOPY_HEIGHTS = {
    "eth-canopy-height": Product(
        "ETH global canopy height 2020",
        "eth_canopy_height",
        AssetBand("users/nlang/ETH_GlobalCanopyHeight_2020_10m_v1", "b1"),
        10,
        "Canopy height by Lang, Jetz, Schindler and Wegner, ETH Zurich.",
    ),
    "meta-canopy-height": Product(
        "Meta and WRI canopy height",
        "meta_canopy_height",
        AssetBand("projects/meta-forest-monitoring-okw37/assets/CanopyHeight", "cover_code", True),
        1,
        "Canopy height by Meta and the World Resources Institute.",
    ),
}
PRODUCTS = ELEVATION_MODELS | LAND_COVERS | CANOPY_HEIGHTS
