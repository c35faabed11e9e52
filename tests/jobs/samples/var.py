FILES = {"book.csv": ""}
BASE = {"portfolio": "book.csv"}
ACCEPTED = {
    "positions": {"portfolio": None, "positions": "book.csv"},
    "date": {"date": "2024-06-28"},
    "currency": {"currency": "EUR"},
    "correlation": {"correlation": [[1, 0.5], [0.5, 1]]},
}
