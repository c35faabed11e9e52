"""The site's sections, each with its pages in docs/, in reading order."""

SECTIONS = {
    "Start here": ["tutorial", "tutorial-economists", "glossary"],
    "Quotes and models": ["market-data", "surface", "calibration", "history"],
    "Pricing": [
        "american",
        "finite-differences",
        "monte-carlo",
        "contracts",
        "several-assets",
        "early-exercise",
        "quadrature",
    ],
    "Books and risk": [
        "book",
        "trades",
        "risk",
        "option-risk",
        "daily-risk",
        "stress-tests",
        "var-backtest",
        "var-simulation",
    ],
    "Economics": ["economy", "capital", "transitions", "own-economy", "economy-method"],
    "Running jobs": ["operations", "scheduling", "scaling", "compiling", "reports", "store", "performance"],
    "Development": ["extending", "architecture"],
}
