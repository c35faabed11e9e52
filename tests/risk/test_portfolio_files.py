"""Portfolios as brokers export them and as people write them."""

import numpy as np
import pandas as pd
import pytest

import fincompute as fc
from fincompute import InputError
from fincompute.market.portfolio import read_portfolio
from tests.risk.cases import made_prices
from tests.risk.test_price_files import saved

PRICES = made_prices(2, 300).set_axis(["AAA", "BRK.B"], axis=1)
PRICES = (PRICES / PRICES.iloc[-1] * [100, 50]).set_axis(pd.bdate_range(end="2024-04-09", periods=300))
PLAIN = pd.DataFrame(
    [
        {"symbol": "AAA", "value": 100_000},
        {"symbol": "BRK.B", "value": -50_000},
        {
            "symbol": "AAA",
            "quantity": -1000,
            "kind": "put",
            "strike": 100,
            "expiry": "2024-06-28",
            "vol": 0.25,
        },
    ]
)
OTHER_TABLES = "".join(f"Net Asset Value,Data,Item {number},1,2\n" for number in range(60))
OPEN = "Open Positions,Header,DataDiscriminator,Asset Category,Currency,Symbol,Open,Quantity,Mult,"
OPEN += "Close Price,Value"
EXPORTS = {
    "Fidelity": """\
Account Number,Symbol,Description,Quantity,Last Price,Last Price Change,Current Value,Percent Of Account,Type
X1,SPAXX**,HELD IN MONEY MARKET,,,,$900.00,2%,Cash,
X1,AAA,MADE CO A,1000,$100.00,+$1.00,$100000.00,60%,Cash,
X1,BRK/B,MADE CO B,-1000,$50.00,-$0.10,-$50000.00,--,Short,
X1, -AAA240628P100,AAA JUN 28 2024 $100 PUT,-10,$4.66,$0.00,-$4660.00,--,Margin,
X1,Pending Activity,,,,$12.00,

"A made-up disclaimer, in quotes."

"Date downloaded Apr-09-2024 5:00 p.m ET"
""",
    "Schwab": """\
"Positions for All-Accounts as of 04:00 PM ET, 04/09/2024"

"Individual ...123"
"Symbol","Qty (Quantity)","Price","Price Chng % (Price Change %)","Mkt Val (Market Value)","Security Type"
"AAA","1,000","$100.00","1%","$100,000.00","Equity"
"Cash & Cash Investments","--","--","--","$900.00","Cash and Money Market"
"Account Total","--","--","--","$100,900.00","--"

"Roth_IRA ...456"
"Symbol","Qty (Quantity)","Price","Price Chng % (Price Change %)","Mkt Val (Market Value)","Security Type"
"BRK/B","-1,000","$50.00","N/A","-$50,000.00","ETFs & Closed End Funds"
"AAA 06/28/2024 100.00 P","-10","$4.66","0%","-$4,660.00","Option"
"Account Total","--","--","--","-$54,660.00","--"
""",
    "Interactive Brokers' statement": f"""\
Statement,Header,Field Name,Field Value
{OTHER_TABLES}{OPEN}
Open Positions,Data,Summary,Stocks,USD,AAA,-,1000,1,100,100000
Open Positions,Data,Lot,Stocks,USD,AAA,"2023-01-03, 10:00:00",400,,100,40000
Open Positions,Data,Lot,Stocks,USD,AAA,"2023-02-03, 10:00:00",600,,100,60000
Open Positions,Data,Summary,Stocks,USD,BRK B,-,-1000,1,50,-50000
Open Positions,Total,,Stocks,USD,,,,,,50000
{OPEN}
Open Positions,Data,Summary,Equity and Index Options,USD,AAA 28JUN24 100 P,-,-10,100,4.66,-4660
Open Positions,Total,,Equity and Index Options,USD,,,,,,-4660
Trades,Header,DataDiscriminator,Symbol,Quantity
Trades,Data,Order,AAA,5
""",
    "Interactive Brokers' query": """\
CurrencyPrimary,FXRateToBase,AssetClass,Symbol,Underlying,Mult,Strike,Expiry,Put/Call,Quantity,MarkPrice,Side
USD,1,STK,AAA,,1,,,,1000,100,Long
EUR,1.25,STK,BRK B,,1,,,,-1000,40,Short
USD,1,OPT,AAA   240628P00100000,AAA,100,100,20240628,P,-10,4.66,Short
""",
    "shares beside contracts": """\
symbol,shares,contracts,kind,strike,expiry,IV (%),style
AAA,1000,,,,,,Growth
brk-b,-1000,,,,,,
aaa,,-10,put,100,2024-06-28,25,American
""",
    "a value that shows the multiplier": """\
Symbol,Type,Quantity,Price,Market Value,Strike,Expiry
AAA,Stock,1000,100,100000,,
BRK.B,Stock,1000,50,-50000,,
AAA,Put,10,4.66,-4660,100,2024-06-28
""",
    "no prices": "Symbol,Qty,Value\nAAA,1000,1e5\nBRK.B,-1000,-5e4\nAAA240628P00100000,-10,-4660\n",
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_has_the_risk_of_the_plain_book(tmp_path, name):
    path = saved(tmp_path, EXPORTS[name])
    plain, result = (fc.value_at_risk(book, prices=PRICES) for book in (PLAIN, path))
    for each in ("value", "var", "es_contribution"):
        np.testing.assert_allclose(result[each], plain[each], rtol=2e-3)


def test_a_backtest_keeps_the_vol_that_a_price_implies(tmp_path):
    books = PLAIN, saved(tmp_path, EXPORTS["Fidelity"])
    plain, result = (fc.backtest_var(book, PRICES, start=295) for book in books)
    np.testing.assert_allclose(result["var"], plain["var"], rtol=2e-3)


def test_all_that_is_left_out_or_implied_is_reported(tmp_path):
    assert fc.value_at_risk(saved(tmp_path, EXPORTS["Schwab"]), prices=PRICES).attrs["repairs"] == [
        "Left out as cash, which has no market risk: 'Cash & Cash Investments'",
        "Left out as totals: 'Account Total'",
        "Vols were implied from the prices of 'AAA 2024-06-28 100 put'",
    ]


def test_a_statement_s_faults_are_placed_among_all_its_lines(tmp_path):
    with pytest.raises(InputError, match="line 66, column 'Quantity'"):
        read_portfolio(saved(tmp_path, EXPORTS["Interactive Brokers' statement"].replace("-1000", "many")))


def test_shares_named_like_cash_or_a_total_are_held(tmp_path):
    text = (
        "symbol,quantity,price,value,type\nA,1,9,9,Margin\nSUM,1,9,9,Cash\nCASH,3,3,9,Margin\nNA,1,9,9,Cash\n"
    )
    assert read_portfolio(saved(tmp_path, text)).symbols == ["A", "SUM", "CASH", "NA"]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"price": 120.0, "vol": np.nan}, "no vol gives"),
        ({"price": 1.0, "vol": np.nan, "strike": 120}, "no vol gives"),
        ({"value": -466_000}, "priced at 466 a share, but its vol or fit gives 4.6"),
        ({"value": -46.6}, "priced at 0.0466 a share"),
    ],
)
def test_an_option_s_price_must_be_a_possible_one(columns, message):
    with pytest.raises(InputError, match=message):
        fc.value_at_risk(PLAIN[2:].assign(**columns), prices=PRICES)


def test_a_stock_s_prices_are_held_to_each_other():
    lots = pd.DataFrame({"symbol": "AAA", "quantity": 1, "price": [60, 100]})
    with pytest.raises(InputError, match="'AAA' at both 60 and 100"):
        fc.value_at_risk(lots, prices=PRICES)
    [repair] = fc.value_at_risk(lots[:1], prices=PRICES).attrs["repairs"]
    assert repair == "AAA: it is priced at 60 a share, but the price history ends at 100"


@pytest.mark.parametrize(
    "text",
    [
        "symbol,value\nA,1500.5\nB,-2000\n",
        'My book\n\nTicker,Name,Market Value\nA,Alpha,"$1,500.50"\nB,Beta,"($2,000.00)"\nTotal,,-499.5\n',
        "Name,Pension\nsymbol,weight\nA,1500.5\nB,-2000\n",
        "Symbol;Value;Side\n A ;1.500,50;Long\nB;2.000,00;Short\n",
        "symbol,value\nA,1500.5\nB,2000-\n",
        "symbol,value,L/S\nA,1500.5,L\nB,2000,S\n",
        "symbol,value,Buy/Sell\nA,1500.5,Buy\nB,2000,Sell\n",
        "symbol,value,Position Type\nA,1500.5,Long\nB,2000,Short\n",
        "symbol,value,Position\nA,1500.5,Long\nB,2000,Short\n",
        "symbol,value,Type\nA,1500.5,Margin\nB,2000,Short\n",
        "symbol,value,price,Position Type\nA,1500.5,10,Cash\nB,-2000,5,Financing\nUSD,9,,Cash\n",
        "symbol,value,Row Type\nA,1500.5,Position\nA,1000,Lot\nA,500.5,Lot\nB,-2000,Position\n",
        "symbol,value,Account\nA,1000,X1\nA,500.5,X2\nA,1500.5,Total\nB,-2000,X1\n",
        "symbol,value,Size,Name\nA,1500.5,Large,Total\nB,-2000,Small,S&P 500 PUT WRITE\n",
        "symbol,value,Pension\nA,1500.5,Pension\nsymbol,value,Pension\nB,-2000,\n",
        "symbol,value,Term,Rating\nA,1500.5,Short,Sell\nB,-2000,Long,Buy\n",
        "Ticker,Asset Class,Weight (%),Market Value (AUD)\nA,Equities,3,1500.5\nB,Real Estate,-4,-2000\n",
        "symbol,Market Value %,Value (Local),Value USD,ccy\nA,3,1500.5,1500.5,USD\nB,4,-300000,-2000,JPY\n",
        "Symbol,Currency,Quantity,Value,FXRateToBase\nA,USD,10,1500.5,1\nB,JPY,-5,-250000,0.008\n",
        "symbol,value\nTotal,-499.5\nLong positions,\nA,1500.5\nSubtotal,1500.5\nB,-2000\n,-2000\n",
        "symbol,value,acquired\nA,1500.5,\nA,1000,2020-01-02\nA,500.5,2021-01-04\nB,-2000,2020-01-02\n",
        "symbol,type,quantity,value\nA,Equity,10,1500.5\nUSD,cash,,9\nB,ETF,-5,2000\n",
    ],
)
def test_portfolio_layouts_give_the_same_positions(tmp_path, text):
    portfolio = read_portfolio(saved(tmp_path, text))
    assert portfolio.symbols == ["A", "B"]
    assert portfolio.per_stock(portfolio.value).tolist() == [1500.5, -2000]


def test_contracts_are_for_a_hundred_shares_unless_told(tmp_path):
    text = "symbol,right,contracts,multiplier,strike,tau,iv\nA,C,2,,90,1,25%\nA,P,-1,10,90,1,\n"
    portfolio = read_portfolio(saved(tmp_path, text))
    assert (portfolio.quantity.tolist(), portfolio.kind.tolist()) == ([200, -10], ["call", "put"])
    assert portfolio.vol[0] == 0.25


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("symbol,colour\nA,red\n", "'value' .* or 'quantity'"),
        ("symbol,value\n", "no positions"),
        ("symbol,value\nA,1\nB,\n", r"line 3 \('B'\): give its value"),
        ("symbol,value\nA,1\n,5\n", "line 3 .*symbol"),
        ("symbol,value,kind\nA,1,swap\n", "line 2, column 'kind'"),
        ("symbol,value\nA,1\nB,2\nTotal,9\n", "line 4 .*total is 9, but the other rows add up to 3"),
        ("symbol,value,Devise\nA,1,USD\nB,2,JPY\n", "column 'Devise'"),
        ("symbol,value\nA,$1\nB,¥2\n", "column 'value'.*¥"),
        ("symbol,value,FX\nA,1,1\nB,2,150\n", "column 'FX'"),
        ("symbol,Value ($000),weight\nA,1,1\n", r"column 'Value \(\$000\)'"),
        ("symbol,weight,Holding value\nA,1,5\n", "column 'Holding value'"),
        ("symbol,value,value\nA,1,5\n", "two columns"),
        ("symbol,value,Sens\nA,1,Buy\nB,2,Sell\n", "column 'Sens'"),
        ("symbol,value,Is Short\nA,1,no\nB,2,yes\n", "column 'Is Short'"),
        ("symbol,quantity,Short Qty\nA,1,0\nB,0,2\n", "column 'Short Qty'"),
        ("symbol,value,side\nA,-1,long\n", "column 'side'.*contradicts"),
        ("symbol,value,Trade\nA,1,Buy to Open\nB,2,Sell to Open\n", "column 'Trade'"),
        ("symbol,value,Price Currency\nA,1,Dollar\nB,2,Yen\n", "column 'Price Currency'"),
        ("symbol,value,Unit\nA,1,thousands\n", "column 'Unit'"),
        ("symbol,value,Status\nA,1,Open\nB,2,Closed\n", "column 'Status'"),
        ("symbol,value,Leverage\nA,1,3\n", "column 'Leverage'"),
        ("symbol,value,Asset Class\nES,1,Warrants\n", "column 'Asset Class'"),
        ("symbol,value,as of\nA,1,2024-01-02\nA,1,2024-01-03\n", "column 'as of'.*several dates"),
        ("symbol,quantity,price,value\nA,10000,99.5,9950\n", "makes 995,000.00, but its 'value' is 9,950"),
        ("symbol,value,LevelOfDetail\nA,9,SUMMARY\nA,5,LOT\n", "lots add up to 5"),
        ("symbol,quantity,name\nA,-1,A JUN 28 2024 $100 PUT\n", "option of unknown terms"),
        ("symbol,quantity,kind,strike,tau\nA,1,put,90,1\n", "contracts or shares.*'multiplier'"),
        ("symbol,shares\nA240628P00100000,1\n", "contracts or shares"),
        ("symbol,quantity,strike\nA240628P00100000,1,90\n", "column 'strike'.*contradicts"),
        ("symbol,quantity,price,value\nA240628P00100000,1,4.5,4.5\n", "makes 450.00"),
        ("symbol,notional,kind,strike,tau\nA,1,put,90,1\n", "premium"),
        ("symbol,shares,kind,strike,tau,barrier\nA,1,put,90,1,102\n", "give its 'barrier type'"),
        ("symbol,shares,kind,strike,tau,style\nA,1,put,90,1,Bermudan\n", "give its 'schedule'"),
        ("symbol,shares,kind,strike,tau,flavour\nA,1,put,90,1,up-and-out\n", "column 'flavour'"),
        ("symbol,quantity,strike\nA,1,90\n", "call or put"),
        ("symbol,quantity,kind,strike\nA,1,put,90\n", "expiry"),
        ("symbol,quantity,kind,strike,tau,vol\nA,1,put,90,1,25\n", "25%"),
    ],
)
def test_a_bad_portfolio_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_portfolio(saved(tmp_path, text))


@pytest.mark.parametrize(
    ("other", "value"), [("500", None), ("500,5", -2000), ("500.5", -2)], ids=["neither", "comma", "point"]
)
def test_a_point_before_three_digits_is_read_only_if_the_file_shows_what_it_means(tmp_path, other, value):
    (file := tmp_path / "book.csv").write_text(f"symbol;value\nAAA;{other}\nBBB;-2.000\n")
    if value:
        assert read_portfolio(file).value[1] == value
    else:
        with pytest.raises(InputError, match=r"line 3, column 'value': '-2.000' may have"):
            read_portfolio(file)
