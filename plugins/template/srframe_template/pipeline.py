from srframe.core import Pipeline

PIPELINE = Pipeline(
    proposer="stepwise",
    scorer="akaike",
    calibrator="least-squares",
    memory="recent",
    presets={"scipy": {"calibrator": "trust-region"}},
    description="Forward selection of polynomial terms.",
)
