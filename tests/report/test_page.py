import base64
import re
import shutil
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

import fincompute as fc
from fincompute.cli import main
from fincompute.core.registry import WORKLOADS
from fincompute.jobs.calibration.history import History
from fincompute.report import write_report
from fincompute.report.page import with_error
from fincompute.store import open_job_store

pytestmark = pytest.mark.filterwarnings("error")


class Parsed(HTMLParser):
    """A page's tags, addresses and words, and its pictures as XML."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.addresses, self.words = set(), [], []
        self.feed(Path(path).read_text(encoding="utf-8"))
        self.text = " ".join(" ".join(self.words).split())
        self.pictures = [
            ElementTree.fromstring(base64.b64decode(address.partition(",")[2]))
            for address in self.addresses
            if address.startswith("data:image")
        ]

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)
        self.addresses += [value for name, value in attrs if name in ("src", "srcset", "href")]

    def handle_data(self, data):
        self.words.append(data)


ANSWERS = {
    "calibration": lambda r: f"{(r['status'] == 'ok').sum().item()} of 10",
    "calibration-backtest": lambda r: (
        f"heston best prices the next one, to {100 * r['next_snapshot'].min():.2f}"
    ),
    "price": lambda r: f"{r['price'][1]:.3f} ± {r['stderr'][1]:.3f}",
    "book": lambda r: f"the book is worth {r['total_value']:,.0f}",
    "book-backtest": lambda r: f"went from {r['value'][0]:,.0f} to {r['value'][-1]:,.0f}",
    "var": lambda r: f"the 1-day, 99% VaR is {r['var'].sel(level=0.99):,.0f}",
    "var-backtest": lambda r: f"on {r['exceptions'].item()} of {r['days'].item()} forecasts",
    "stress": lambda r: f"loses {-r['worst_pnl']:,.0f}",
    "economy": lambda r: f"averages {r['mean_interest_rate']:.3%}",
    "estimation": lambda r: f"borrowing_limit = {r['borrowing_limit']:.4f}"[:-2],
    "sweep": lambda r: "8 of 24 points: failed. BlackScholes's sigma must be",
}


def test_every_kind_of_job_has_a_page():
    assert {workload.kind for workload in WORKLOADS} - {"recalibration"} == set(ANSWERS)


@pytest.mark.parametrize("kind", ANSWERS)
def test_a_page_gives_its_answer_and_needs_nothing_else(kind, store_of, tmp_path):
    page = Parsed(write_report(store_of(kind), tmp_path / "report.html"))
    assert ANSWERS[kind](fc.open_results(store_of(kind))) in page.text
    assert page.pictures
    assert not page.tags & {"script", "iframe", "object"}
    assert not re.search(r"url\(|@import|\bnan\b", page.text)
    links = [
        value
        for picture in page.pictures
        for element in picture.iter()
        for name, value in element.attrib.items()
        if name.endswith("href")
    ]
    assert all(address.startswith(("data:", "#")) for address in page.addresses + links)


def test_a_calibration_leads_with_what_is_in_doubt(store_of, tmp_path):
    text = Parsed(write_report(store_of("calibration"), tmp_path / "report.html")).text
    flagged = text[text.index("Flagged") : text.index("good fits: ")]
    assert "2 fits of 10: no_bids. For SPXW 2025-03-03 16:35" in flagged
    assert "heston, on a bound: kappa (4 of 4 fits)" in flagged
    assert "replaced 2 earlier fits" in flagged


def test_a_last_snapshot_without_a_fit_is_flagged(store_of, tmp_path):
    for time, answer in (
        (slice(None, "2025-03-03 17:00"), "smiles"),
        ("2025-03-03 16:35", "No snapshot has"),
    ):
        text = Parsed(
            write_report(store_of("calibration"), tmp_path / "r.html", symbol="SPXW", time=time)
        ).text
        assert "The newest snapshot lacks a good fit for SPXW" in text
        assert answer in text


def test_fits_under_other_settings_are_kept_apart(quotes, tmp_path):
    chain = fc.read_chains(quotes)[:1]
    with History(tmp_path / "fits.zarr") as history:
        for kappa in (1.25, 7.75):
            history.append(fc.calibrate(chain, "heston", fixed={"kappa": kappa}))
    text = Parsed(write_report(tmp_path / "fits.zarr", tmp_path / "report.html")).text
    assert re.search(r"fits: heston 1 .* 1\.25 .* fits: heston 2 .* 7\.75 ", text)


def test_a_failed_backtest_says_so(store_of, tmp_path):
    result = fc.open_results(store_of("var-backtest")).assign(kupiec_p=0.001, basel_zone="red")
    text = Parsed(write_report(result, tmp_path / "report.html")).text
    assert "fails its backtest. Flagged Kupiec's test of the exception rate fails at 5%: p = 0.001" in text
    assert "The Basel zone is red" in text


def test_names_stay_text(store_of, tmp_path):
    names = ["<script>alert(1)</script>", r"$\x^$ &amp;", '"><img src=x>', "{{ 7*7 }}", "任天堂\x01"]
    result = fc.open_results(store_of("var")).isel(position=slice(5)).assign_coords(position=names)
    page = Parsed(write_report(result.assign_attrs(repairs=[names[0]]), tmp_path / "report.html"))
    assert "script" not in page.tags
    assert "x" not in page.addresses
    assert all(name.rstrip("\x01") in page.text for name in names)
    assert {*names[1:4], "任天堂\ufffd"} <= {element.text for element in page.pictures[1].iter()}


def test_a_store_without_a_result_says_what_to_do(tmp_path):
    job = {"job_key": "key", "job_settings": '{"trials": 12345}'}
    with open_job_store(tmp_path / "job.zarr", "var", job), History(tmp_path / "empty.zarr"):
        unfinished = Parsed(write_report(tmp_path / "job.zarr", tmp_path / "job.html")).text
        empty = Parsed(write_report(tmp_path / "empty.zarr", tmp_path / "empty.html")).text
    assert re.search("This var job has no result yet.* run it again .* trials 12345", unfinished)
    assert "holds no fits yet" in empty


def test_only_an_earlier_report_is_replaced(store_of, tmp_path):
    store = Path(shutil.copytree(store_of("price"), tmp_path / "price.zarr"))
    (notes := tmp_path / "notes.html").write_text("<p>Mine</p>")
    (link := tmp_path / "link.html").symlink_to(store / "zarr.json")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for path in (notes, link, store, store / "zarr.json", store / "price" / "new.html", tmp_path):
        with pytest.raises(fc.InputError, match="Give"):
            write_report(store, path)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before
    write_report(store_of("var"), page := tmp_path / "new" / "report.html")
    assert "Option prices" in Parsed(write_report(store, page)).text


def test_the_command_names_its_page_after_the_store(store_of, tmp_path, monkeypatch, capsys):
    store = store_of("calibration")
    monkeypatch.chdir(tmp_path)
    main(["report", f"{store}/", "--symbol", "SPXW", "--model", "bs", "--until", "2025-03-03 15:35"])
    assert capsys.readouterr().out == "calibration.html\n"
    assert "SPXW from 2025-03-03 14:35 to 2025-03-03 15:35 UTC" in Parsed("calibration.html").text
    for arguments, message in (
        ([store, "--since", "03/04/2025"], "--since: should be"),
        (["no"], "not a fincompute"),
    ):
        with pytest.raises(SystemExit):
            main(["report", *arguments])
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("value", "stderr", "text"),
    [
        (1.23456, 0.0123, "1.235 ± 0.012"),
        (12345.6, 234, "12,346 ± 234"),
        (0.5, 0, "0.5"),
        (3, float("nan"), "3"),
    ],
)
def test_a_value_has_as_many_places_as_its_error(value, stderr, text):
    assert with_error(value, stderr) == text
