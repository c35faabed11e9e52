FILES = {"book.csv": ""}
BASE = {"portfolio": "book.csv"}
ACCEPTED = {
    "positions": {"portfolio": None, "positions": "book.csv"},
    "date": {"date": "2024-06-28"},
    "replay": {"prices": "book.csv", "replay": ["2020-03-16", "2020-02-19:2020-03-23"]},
    "currency": {"currency": "EUR"},
    "correlation": {"correlation": [[1, 0.5], [0.5, 1]]},
}
