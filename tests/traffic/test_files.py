"""Files as people save them give the rows of a clean one, or a sentence that names the cause."""

import csv
import gzip
import io
import os
import uuid
from contextlib import closing
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from monitor.errors import InputError
from monitor.models.inputs import Input
from monitor.operations.ingest import ingest_file
from monitor.traffic import to_frame
from monitor.traffic.files import reader as files
from tests.support.demo import run_monitor
from tests.support.shop import FEATURES, Shop, day, traffic

CLEAN = traffic(days=5, rows=4)[["case_id", "scored_at", *FEATURES, "minutes"]]


def saved(frame=CLEAN, **options):
    return frame.to_csv(index=False, **options)


def with_cell(column, value, row=2, frame=CLEAN):
    frame = frame.astype({column: object})
    frame.loc[row, column] = value
    return frame


def parquet(**types):
    table, file = pa.Table.from_pandas(CLEAN), io.BytesIO()
    for name, convert in types.items():
        table = table.set_column(table.column_names.index(name), name, convert(table[name]))
    pq.write_table(table, file, row_group_size=7)
    return file.getvalue()


def in_zone(zone):
    return CLEAN.assign(scored_at=CLEAN.scored_at.dt.tz_localize("UTC").dt.tz_convert(zone))


def assert_same_rows(found, clean):
    """Forms differ in whether times have an offset, and one with dates alone has each row at its day's start."""
    pd.testing.assert_frame_equal(*(each.drop(columns=["at", "zoned"]) for each in (found, clean)), check_exact=True)
    assert found["at"].tolist() in (clean["at"].tolist(), clean["day"].tolist())


@pytest.fixture(scope="module")
def clean_rows(tmp_path_factory):
    with closing(Shop(tmp_path_factory.mktemp("clean"))) as shop:
        shop.ingest(CLEAN)
        return shop.rows()


def test_a_clean_file_is_read_right(clean_rows):
    assert clean_rows.index.tolist() == CLEAN.case_id.astype(str).tolist()
    assert clean_rows.day.tolist() == CLEAN.scored_at.dt.normalize().tolist()
    assert clean_rows.label.astype(float).tolist() == CLEAN.minutes.tolist()
    for name in FEATURES:
        kind = str if name in ("region", "till") else float
        assert clean_rows[name].tolist() == CLEAN[name].astype(kind).tolist()


SAME = {
    "pandas": saved(),
    "pandas with its index": CLEAN.to_csv(),
    "gzip": gzip.compress(saved().encode()),
    "bom and crlf": saved(lineterminator="\r\n").encode("utf-8-sig"),
    "mixed line ends": saved().replace("\n", "\r\n", 5).rstrip(),
    "german excel": "sep=;\n" + saved(sep=";", decimal=",", date_format="%d.%m.%Y %H:%M").replace("True", "WAHR"),
    "american excel": saved(date_format="%m/%d/%Y %I:%M %p").replace("True", "TRUE").replace("False", "FALSE"),
    "british excel": saved(date_format="%d/%m/%Y %H:%M"),
    "month names": saved(date_format="%d %b %Y %H:%M"),
    "dates alone": saved(date_format="%Y/%m/%d"),
    "dotted dates": saved(date_format="%d.%m.%Y"),
    "psql": saved(CLEAN.assign(urgent=CLEAN.urgent.map({True: "t", False: "f"})), date_format="%Y-%m-%d %H:%M:%S+00"),
    "tabs": saved(sep="\t"),
    "pipes": saved(sep="|"),
    "all quoted": saved(quoting=csv.QUOTE_ALL),
    "spaces after separators": saved(sep=";").replace(";", "; "),
    "header case and spaces": saved(CLEAN.rename(columns=lambda name: f" {name.replace('_', ' ').title()} ")),
    "column order": saved(CLEAN.iloc[:, ::-1]),
    "title": "Cases by case_id, January\n\n" + saved(),
    "padded title and empty rows": "Cases,,,,,,,\n,,,,,,,\n" + saved().replace("\n", "\n,,,,,,,\n \n\n", 3),
    "trailing separators": saved().replace("\n", ",\n"),
    "codes and ids as floats": saved(CLEAN.astype({"till": float, "case_id": float})),
    "codes with a decimal comma": saved(CLEAN.astype({"till": float}), sep=";", decimal=","),
    "thousands": saved(CLEAN.assign(unit_price=CLEAN.unit_price.map("{:,.2f}".format))),
    "offsets": saved(in_zone("Asia/Kolkata")),
    "offsets without a colon": saved(in_zone("America/Denver"), date_format="%Y-%m-%dT%H:%M:%S.%f%z"),
    "the word UTC": saved(date_format="%Y-%m-%d %H:%M:%S UTC"),
    "an odd extra column": saved(CLEAN.assign(**{'a "note",\n100%': 'two\nlines, "quoted"'})),
    "parquet with a zone": in_zone("Asia/Tokyo"),
    "parquet with the id as index": CLEAN.set_index("case_id"),
    "parquet of text": CLEAN.astype(str),
    "parquet of categories": CLEAN.astype({"region": "category", "till": float, "case_id": float}),
    "parquet of decimals": parquet(unit_price=lambda c: pa.array(Decimal(str(v)) for v in c.to_pylist())),
    "parquet of dates": parquet(scored_at=lambda column: column.cast(pa.date32())),
    "parquet with lists": CLEAN.assign(tags=[[1, 2]] * len(CLEAN)),
}


@pytest.mark.parametrize("form", SAME)
def test_other_forms_give_the_same_rows(form, open_shop, clean_rows):
    shop = open_shop()
    shop.ingest(SAME[form])
    assert_same_rows(shop.rows(), clean_rows)


def counted(origin, unit):
    return CLEAN.assign(scored_at=(CLEAN.scored_at - pd.Timestamp(origin)) / pd.Timedelta(1, unit))


EARLY = CLEAN.head(8)  # no day is past the 12th
SETTLED = [
    (saved(EARLY, date_format="%d/%m/%Y"), "the month first; pass --date-format", {"date_format": "%d/%m/%Y"}),
    (saved(counted("1970-01-01", "s")), "line 2, column 'scored_at'.*epoch-s", {"date_format": "epoch-s"}),
    (counted("1970-01-01", "ms"), "row 1, column 'scored_at'.*epoch-ms", {"date_format": "epoch-ms"}),
    (saved(counted("1899-12-30", "D"), sep=";", decimal=","), "excel", {"date_format": "excel"}),
    (saved().encode("cp1252"), "is not utf-8 text.*--encoding", {"encoding": "cp1252"}),
    (saved(sep="\t").encode("utf-16"), "is not utf-8 text.*--encoding", {"encoding": "utf-16"}),
]


@pytest.mark.parametrize(("content", "sentence", "options"), SETTLED, ids=[str(case[2]) for case in SETTLED])
def test_what_is_ambiguous_names_the_option_that_settles_it(content, sentence, options, open_shop, clean_rows):
    shop = open_shop()
    with pytest.raises(InputError, match=sentence):
        shop.ingest(content)
    count = shop.ingest(content, **options).added
    assert count >= len(EARLY)
    assert_same_rows(shop.rows(), clean_rows.head(count))


@pytest.mark.parametrize(
    ("typed", "mark", "meant"), [("1.234", ".", 1.234), ("1.234", ",", 1234), ("1,234", ",", 1.234)]
)
def test_three_digits_after_a_mark_need_the_option(typed, mark, meant, open_shop):
    shop, text = open_shop(), saved(CLEAN.assign(unit_price=typed, minutes=5), sep=";")
    with pytest.raises(InputError, match=r"line 2, column 'unit_price'.*--decimal"):
        shop.ingest(text)
    shop.ingest(text, decimal=mark)
    assert set(shop.rows().unit_price) == {meant}


REFUSED = [
    (saved(with_cell("age", "about 40")), "line 4, column 'age': 'about 40' is not a number"),
    ("Title\n\n" + saved(with_cell("age", "#DIV/0!")).replace("\n", "\n\n", 1), "line 7, column 'age'"),
    (with_cell("age", "?").astype({"age": str}), "row 3, column 'age'"),
    (saved(with_cell("unit_price", "1,5")), "line 4, column 'unit_price': '1,5' has another decimal mark"),
    (saved(with_cell("age", "1,234")), "line 4, column 'age'.*--decimal"),
    (saved(with_cell("minutes", "soon")), "line 4, column 'minutes'"),
    (saved(with_cell("case_id", None)), "line 4, column 'case_id': an empty cell is no id"),
    (saved(with_cell("case_id", "1.23457E+15")), "a spreadsheet has rounded"),
    (saved(with_cell("case_id", "x" * 201)), "over 200 characters"),
    (CLEAN.assign(case_id=CLEAN.case_id * 1e15), "lost digits"),
    (saved(with_cell("region", "E\1U")).replace("\1", "\0"), "line 4, column 'region'.*NUL"),
    (saved(with_cell("scored_at", "2022-02-30")), "line 4, column 'scored_at'"),
    (saved(with_cell("scored_at", "0022-01-10")), "line 4, column 'scored_at'"),
    (saved(with_cell("scored_at", "now")), "line 4, column 'scored_at'"),
    (saved(with_cell("scored_at", "11/01/2022")), "line 4, column 'scored_at'"),
    (saved(date_format="%H:%M"), "line 2, column 'scored_at'"),
    (with_cell("scored_at", pd.NaT).infer_objects(), "row 3, column 'scored_at': an empty cell"),
    (saved() + "Total,,900,,,,,1200\n", "line 22, column 'scored_at'"),
    (saved().rpartition(",")[0], "line 21: the row has . cells and the header 8"),
    (saved().replace('"Zürich, CH"', "Zürich, CH"), r"line \d+: the row has 9 cells"),
    (saved(CLEAN.assign(region="EU", note="a")).replace(",a\n", ',"a\n', 1), "line 2: a quote is not closed"),
    (saved(CLEAN.rename(columns={"unit_price": "price"})), "no column 'unit_price'; did you mean 'price'"),
    (saved(CLEAN.drop(columns="scored_at")), "no column 'scored_at'"),
    (saved(CLEAN.rename(columns=dict(zip(FEATURES, "vwxyz", strict=True)))), "no column 'age'"),
    (saved(pd.concat([CLEAN, CLEAN.age], axis=1)), "two columns that could be 'age'"),
    (CLEAN.assign(age=[[1]] * len(CLEAN)), "column 'age': its type cannot be read"),
    (CLEAN.assign(region=[[1]] * len(CLEAN)), "column 'region': its type cannot be read"),
    (saved(header=False), "no header with the id column 'case_id'"),
    ("", "it is empty"),
    ("x" * 3 * files.MAX_LINE_CHARACTERS, "line 1: the line is over the limit"),
    ("case_id" + ",x" * files.MAX_COLUMNS, "the limit is 20,000"),
    (b"PK\x03\x04 a workbook", "save the table as CSV"),
    (parquet()[:-50], "damaged Parquet"),
    (gzip.compress(saved().encode())[:-20], "cannot be read to its end"),
]


@pytest.mark.parametrize(("content", "sentence"), REFUSED, ids=[sentence for _, sentence in REFUSED])
def test_a_bad_file_loads_nothing_and_names_the_cause(content, sentence, open_shop):
    shop = open_shop()
    with pytest.raises(InputError, match=sentence) as raised:
        shop.ingest(content)
    assert "\n" not in str(raised.value)
    assert shop.traffic.span() is None


@pytest.mark.parametrize(
    "options",
    [{"date_format": "mixed"}, {"date_format": "%Q"}, {"date_format": "%d %d"}, {"encoding": "x"}, {"decimal": ";"}],
)
def test_a_bad_option_is_named(options, open_shop):
    with pytest.raises(InputError, match=f"--{next(iter(options)).replace('_', '-')}"):
        open_shop().ingest(saved(), **options)


def test_a_bad_row_of_a_later_batch_is_found(open_shop, monkeypatch):
    monkeypatch.setattr(to_frame, "MAX_BATCH_ROWS", 256)
    shop = open_shop()
    with pytest.raises(InputError, match="line 702, column 'age'"):
        shop.ingest(saved(with_cell("age", "?", 700, traffic(days=8, rows=100))))
    assert shop.traffic.span() is None


def test_words_for_missing_are_missing_in_numbers_but_not_in_categories(open_shop):
    words = ["", "NA", "null", "\\N", "-", "-inf"]
    shop = open_shop()
    shop.ingest(saved(CLEAN.head(6).assign(age=words, region=words, minutes=words)), nulls=["-"])
    rows = shop.rows()
    np.testing.assert_array_equal(rows.age, [*[np.nan] * 5, -np.inf])
    assert rows.region.fillna("?").tolist() == ["?", "NA", "null", "?", "?", "-inf"]
    assert rows.label.isna().all()


def test_columns_that_the_model_does_not_read_are_kept_as_they_came(open_shop):
    shop = open_shop()
    shop.ingest(saved(CLEAN.assign(Zip="01067", mass=1.5, pay="2.500,5", sex="f", member=True), sep=";", decimal=","))
    rows = shop.rows([Input(name, "unknown") for name in ("zip", "mass", "pay", "sex", "member")])
    assert rows.iloc[0, -5:].tolist() == ["01067", 1.5, 2500.5, "f", 1.0]


def test_a_baseline_settles_the_columns_of_a_model_that_does_not_know_them(open_shop):
    shop = open_shop(model="price_model:predict", features=["age", "unit_price"], reference_days=14)
    (shop.folder / "price_model.py").write_text("def predict(rows):\n    return rows.age / 3 + 50\n")
    shop.ingest(saved(traffic(days=14, rows=10)))
    shop.run()
    with pytest.raises(InputError, match="line 4, column 'age': 'old' is not a number"):
        shop.ingest(saved(with_cell("age", "old")))


@pytest.mark.parametrize("form", ["dates alone", "parquet of dates", "dotted dates"])
def test_a_bare_date_is_that_day_in_any_zone(form, open_shop, clean_rows):
    shop = open_shop(timezone="America/Denver", timestamps_are_utc=True)
    shop.ingest(SAME[form])
    assert shop.rows().day.equals(clean_rows.day)


def test_uuids_are_ids(open_shop):
    shop, keys = open_shop(), [uuid.UUID(int=k) for k in range(len(CLEAN))]
    shop.ingest(parquet(case_id=lambda _: pa.array([key.bytes for key in keys], pa.uuid())))
    assert shop.rows().index.tolist() == list(map(str, keys))


@pytest.mark.parametrize(
    ("kind", "column", "typed", "stored", "wrong"),
    [
        ("binary", "late", ["TRUE", "f", "1.0", "0.25", "NA"], ["1", "0", "1", "0.25", ""], "2"),
        ("poisson", "items", ["3.0", "0", "", "1e3", "inf"], ["3", "0", "", "1000", ""], "-1"),
        ("text", "verdict", ["good", "NA", " bad", "null", ""], ["good", "NA", "bad", "", ""], "Good!"),
    ],
)
def test_labels_must_fit_the_model(kind, column, typed, stored, wrong, open_shop):
    shop, frame = open_shop(kind=kind), CLEAN.head(5).assign(**{column: typed})
    with pytest.raises(InputError, match=f"line 4, column '{column}': '{wrong}' is not"):
        shop.ingest(saved(with_cell(column, wrong, frame=frame)))
    shop.ingest(saved(frame))
    assert shop.rows().label.fillna("").tolist() == stored


@pytest.mark.parametrize(("name", "sentence"), [("pipe", "is a pipe"), ("absent.csv", "No such file")])
def test_what_is_no_file_is_refused(name, sentence, open_shop):
    shop = open_shop()
    os.mkfifo(shop.folder / "pipe")
    with pytest.raises(InputError, match=sentence):
        ingest_file(shop.project, "shop", shop.folder / name)


def test_the_command_takes_the_options_and_accounts_for_every_row(open_shop):
    shop = open_shop()
    text = saved(
        pd.concat([EARLY, EARLY.head(1).assign(age=None)]), sep=";", decimal=",", date_format="%d/%m/%y", na_rep="?"
    )
    (shop.folder / "export [1].csv").write_text(text, encoding="cp1252")
    options = ["--encoding", "cp1252", "--decimal", ",", "--date-format", "%d/%m/%y", "--null", "?"]
    done = run_monitor("ingest", "shop", "export [1].csv", *options, cwd=shop.folder)
    assert done.stdout == "shop: read 9 rows: 8 added, 1 overruled by a later row with the same id.\n"


def test_a_header_alone_is_a_day_without_rows(open_shop):
    shop = open_shop()
    assert shop.ingest(saved(CLEAN.head(0))).rows == shop.ingest(CLEAN.head(0)).rows == 0
    assert shop.traffic.stamps(day(0), day(9)) == {}
