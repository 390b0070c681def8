import io
from datetime import date, datetime
from itertools import permutations
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from openpyxl import Workbook

from herdsight.records.columns import TableOptions, UnclearColumnsError
from herdsight.records.herd_import import import_herd
from herdsight.records.spreadsheet import generate_csv, generate_xlsx
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.herd.identifiers import clean_text
from herdsight_gallery.registry import Registry

SAVED = Path(__file__).parent / "saved_by_libreoffice"
CLEAN = "tag,name,eid,born\n007,Zoë,0982 000190869343,2021-03-25\nUK12,,unknown,2020-04-03\n"
HERD = [
    ("007", "Zoë", "982000190869343", date(2021, 3, 25)),
    ("UK12", None, None, date(2020, 4, 3)),
]


@pytest.fixture
def registry(tmp_path):
    opened = Registry(tmp_path)
    yield opened
    opened.database.close()


def import_list(registry, data, apply=True, **options):
    data = data if isinstance(data, bytes) else data.encode()
    return import_herd(registry, data, TableOptions(**options), apply)


def list_herd(registry):
    return [
        (cow.tag, cow.name, cow.eid, cow.birth_date) for cow in registry.animals.iterate_animals()
    ]


def build_xlsx(sheets=1):
    book = Workbook()
    book.active.append(["Notes only"])
    for number in range(sheets):
        sheet = book.create_sheet(f"Cows {number}")
        rows = [["Herd list"], [], [None, "Cow No.", "Name", "EID", "DOB"]]
        rows += [[None, 7, "Zoë", 982000190869343, datetime.fromisoformat("2021-03-25")]]
        for row in [*rows, [None, "UK12", None, None, "2020-04-03"]]:
            sheet.append(row)
        sheet["B4"].number_format = "000"
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "data",
    [
        "tag,name,eid,birth_date\n007,Zoë,982000190869343.0,2021-03-25\nUK12,,,2020-04-03\n",
        "\ufeffHerd list, spring\r\n\r\n;TAG; Name ;RFID;Date of birth\r\n"
        ';="007";Zoë;982 000190869343;25/03/2021\r\n;;;;\r\n;UK12;;-;03/04/2020\r\nTotal: 2\r\n',
        "Born\tCow #\tX\tName\tElectronic ID\r3/25/21\t007\t1\tZoë\t982000190869343\r4/3/20\tUK12",
        build_xlsx(),
        CLEAN.encode("cp1252"),
        CLEAN.replace(",", "\t").encode("utf-16"),
        (SAVED / "herd.xls").read_bytes(),
        (SAVED / "herd.ods").read_bytes(),
    ],
    ids=range(8),
)
def test_a_list_reads_alike_however_it_was_saved(registry, data):
    assert import_list(registry, data, apply=False).counts["add"] == 2
    assert list_herd(registry) == []
    assert import_list(registry, data).applied
    assert list_herd(registry) == HERD
    assert import_list(registry, data).counts["none"] == 2


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("2,9.82E+14,", "rounded the eid"),
        ("2,982000000000000,", "rounded the eid"),
        ("2,,03/04/2020", "reads two ways"),
        ("2,,March 2020", "cannot be read"),
        (",,2020-01-01", "tag is empty"),
        ("2,40000190869343,", "first zero"),
        ("2,,2099-01-01", "in the future"),
        ("1,,2020-01-01", "line 2 is of the same animal"),
        ("2,,,Daisy", "more cells than the header"),
    ],
)
def test_one_bad_row_names_its_cause_and_nothing_is_imported(registry, row, cause):
    report = import_list(registry, f"tag,eid,born\n1,,\n{row}\n")
    assert (report.applied, report.rows[1].line, list_herd(registry)) == (False, 3, [])
    assert cause in report.rows[1].notes[0]


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "heading for the tag"),
        ("<html><table><tr><td>Tag</td></tr></table>", "web page"),
        (b"tag,Tag\n1,2", "two columns"),
        (build_xlsx(2), "choose one of Cows 0, Cows 1"),
        (build_xlsx()[:-30], "damaged"),
        ((SAVED / "herd.xls").read_bytes()[:2000], "damaged"),
        ('tag,name\n1,"Zoe\n2,a\n3,b\n4,c\n5,d\n', "never closed"),
    ],
    ids=range(7),
)
def test_an_unreadable_file_reports_the_cause(registry, data, cause):
    with pytest.raises(InvalidValueError, match=cause):
        import_list(registry, data)


def test_history_follows_the_cow_through_a_new_tag_and_a_reused_one(registry):
    import_list(registry, "tag,eid\n1,982000000000011\n2,982000000000022")
    assert (
        "mark her as left" in import_list(registry, "tag,eid\n2,982000000000033").rows[0].notes[0]
    )
    rows = "9,982000000000011,\n2,982000000000022,2025-01-31\n2,982000000000033,"
    assert import_list(registry, f"tag,eid,left\n{rows}").applied
    assert [(cow.id, cow.tag, bool(cow.left_on)) for cow in registry.animals.iterate_animals()] == [
        (1, "9", False),
        (2, "2", True),
        (3, "2", False),
    ]
    assert import_list(registry, f"tag,eid,left\n{rows}").counts["none"] == 3


@settings(max_examples=30)
@given(st.text('=+-@,;|"ab7é ', min_size=1).filter(lambda text: text.strip() and text[0] != " "))
def test_any_tag_survives_an_export_and_an_import(registry, tag):
    tag = clean_text(tag, "tag")
    exported = "".join(generate_csv(("tag", "name"), [(tag, "x")]))
    assert import_list(registry, exported, apply=False).rows[0].tag == tag
    exported = b"".join(generate_xlsx(("tag", "name"), [(tag, "x")]))
    assert import_list(registry, exported, apply=False).rows[0].tag == tag


BORN, LEFT = date(2019, 8, 23), date(2025, 2, 17)


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (
            "Animal Number,Animal Tag Id,Animal Life No.,Gender\n44,9044,NL 123456789,Female\nAVG,",
            {"tag": "44", "national_id": "NL123456789", "sex": "female"},
        ),
        (
            '"ID","BNAME","BDAT","EID","ARDAT",\n  44 ,"- "," 8/23/19","-  "," 2/17/25",\nTotal: 1',
            {"tag": "44", "name": None, "birth_date": BORN, "left_on": LEFT},
        ),
        (
            "LOM;GEB_DATR;GESCHL_R;LOM_MUT;ABGA_DAT\nDE 05 1234;23.08.2019;1;DE 9;17.02.2025",
            {"national_id": "DE051234", "birth_date": BORN, "sex": "male", "left_on": LEFT},
        ),
        ("Ohrmarke;Geschlecht\nDE 05 1234;männlich", {"tag": "DE 05 1234", "sex": "male"}),
        (
            "NAIT RFID,NAIT Visual Tag Number\n00000 0 942 000012345678,WXYZ-19-44",
            {"tag": "WXYZ-19-44", "eid": "942000012345678"},
        ),
        (
            "Ear Tag,Dam Ear Tag,Date On,Date Off\nUK654321100044,UK6543211,23/08/2019,17/02/2025",
            {"national_id": "UK654321100044", "birth_date": None, "left_on": LEFT},
        ),
        ("name,nickname,id tag,id tag type\nIris,,44,ear tag", {"tag": "44", "name": "Iris"}),
        ("name,id tag,archived\nIris,,2025-02-17T09:00:00+00:00", {"tag": "Iris", "left_on": LEFT}),
        ('Tag,EID\n44,"942,000,012,345,678"\nTotal,942000012345678', {"eid": "942000012345678"}),
        ("No,Ear Tag\n1,44", {"tag": "44", "national_id": None}),
        ("VID,EID\n,942 000012345678", {"tag": "942000012345678", "eid": "942000012345678"}),
    ],
)
def test_other_programs_exports_are_understood(registry, data, expected):
    assert import_list(registry, data).applied
    (animal,) = registry.animals.iterate_animals()
    assert {part: getattr(animal, part) for part in expected} == expected


def test_every_line_is_an_animal_or_is_listed_as_skipped(registry):
    animals = ["Total Eclipse,1,", "Max,2,", "Summer,3,", "Page,4,", ",Red 5,"]
    others = ["Name,Tag,Milk", "Pen 2", ",SUM,80", "Total,5,", "5 cows", "Page 1 of 1,,", ",,40"]
    report = import_list(registry, "\n".join(["Spring list", "Name,Tag,Milk", *animals, *others]))
    assert [row.line for row in report.rows] == [3, 4, 5, 6, 7]
    assert [line.line for line in report.skipped] == [1, *range(8, 15)]
    assert report.counts["add"] == 5


@pytest.mark.parametrize(
    "lists",
    [
        *permutations(
            [
                "Cow No,Ear Tag\n44,UK 654321 100044",
                "Ear Tag,Born\nUK654321100044,2019-08-23",
                "Tag,Name\nUK 654321 100044,Iris",
            ]
        )
    ],
)
def test_lists_with_different_identifiers_resolve_to_one_animal(registry, lists):
    assert all(import_list(registry, item).applied for item in lists)
    assert list_herd(registry) == [("44", "Iris", None, BORN)]


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ("44,Iris,,", [("Iris", LEFT)]),
        ("44,,,", [("Iris", LEFT)]),
        ("44,,,2025-02-19", [("Iris", date(2025, 2, 19))]),
        ("44,Fern,,", [("Iris", LEFT), ("Fern", None)]),
        ("44,,2025-06-01,", [("Iris", LEFT), (None, None)]),
        ("44,Fern,,\n44,Iris,,", [("Iris", LEFT), ("Fern", None)]),
        (
            "44,Fern,,\n44,Ivy,,2020-01-01",
            [("Iris", LEFT), ("Fern", None), ("Ivy", date(2020, 1, 1))],
        ),
    ],
)
def test_a_departed_animal_is_distinguished_from_the_next_holder_of_its_tag(
    registry, rows, expected
):
    import_list(registry, f"tag,name,left\n44,Iris,{LEFT}")
    for _ in range(2):
        assert import_list(registry, f"tag,name,born,left\n{rows}").applied
        assert [(cow.name, cow.left_on) for cow in registry.animals.iterate_animals()] == expected


def test_chosen_columns_outrank_the_guess_and_are_remembered(client):
    def send(text, **fields):
        return client.post("/gallery/import", files={"file": text.encode()}, data=fields).json()

    first, choice = "Номер,Кличка,Name\n5,Зорька,Smith", '{"tag": "Номер", "name": "Кличка"}'
    assert send(first)["headings"] == ["Номер", "Кличка", "Name"]
    assert "no column has the heading 'x'" in send(first, columns='{"tag": "x"}')["detail"]
    assert "JSON object" in send(first, columns='{"colour": "Name"}')["detail"]
    assert send(first, columns=choice)["ignored_columns"] == ["Name"]
    assert "detail" in send(first)  # a preview leaves no trace
    assert send(first, columns=choice, apply=True)["applied"]
    later = "Name,Вес,Кличка,Номер\nSmith,600,Ночка,6"
    assert send(later)["columns"] == {"tag": "Номер", "name": "Кличка"}
    assert send(later, columns='{"name": null}')["columns"] == {"tag": "Номер"}
    assert client.get("/farm").is_success


@pytest.mark.parametrize(
    "columns", [{"tag": "Column 1", "name": "Column 2"}, {"tag": "101", "name": "Daisy"}]
)
def test_a_list_without_a_header_keeps_its_first_cow(registry, columns):
    with pytest.raises(UnclearColumnsError, match="no header") as error:
        import_list(registry, "101,Daisy\n102,Bella")
    assert error.value.headings == ["Column 1", "Column 2"]
    assert [
        row.tag for row in import_list(registry, "101,Daisy\n102,Bella", columns=columns).rows
    ] == [
        "101",
        "102",
    ]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ("Farm-ID-Animal,Name\n1,Nan\n2,nan", [("1", "Nan"), ("2", None)]),
        ("tag\n22.0\n22\n22.1", [("22.0", None), ("22", None), ("22.1", None)]),
        ("tag\n22.0\n230.0", [("22", None), ("230", None)]),
        (b"".join(generate_xlsx(("tag",), [("22.0",)])), [("22.0", None)]),
        ("Cow No.,Yield\n101,31.5\nMin,28.0\nMax,31.5\nStd Dev,2.5", [("101", None)]),
        ("Cow No.,Yield\n101,31.5\nMAX,30\n102,28", [("101", None), ("MAX", None), ("102", None)]),
        ("Cow No.,Name,Yield\n101,,31.5\nMAX,Maxine,30", [("101", None), ("MAX", "Maxine")]),
    ],
    ids=range(7),
)
def test_names_and_tags_that_resemble_placeholders_numbers_or_totals(registry, data, expected):
    assert [(row.tag, row.name) for row in import_list(registry, data).rows] == expected


def test_a_person_overrules_any_row(client):
    text, lines = "Tag,Yield\n101,31\n102,30\nMAX,29", '{"3": false, "4": true}'
    report = client.post(
        "/gallery/import", files={"file": text.encode()}, data={"lines": lines}
    ).json()
    assert [row["tag"] for row in report["rows"]] == ["101", "MAX"]
    assert [line["line"] for line in report["skipped"]] == [3]


@pytest.mark.parametrize(
    ("name", "encoding", "timezone"),
    [
        ("Łaciata", "windows-1250", "Europe/Warsaw"),
        ("Różyczka", "windows-1250", "Europe/Warsaw"),
        ("Śnieżka", "windows-1250", "Europe/Warsaw"),
        ("Зорька", "windows-1251", "Europe/Moscow"),
    ],
)
def test_another_code_page_is_read_on_its_own_farms_and_refused_elsewhere(
    registry, name, encoding, timezone
):
    data = f"tag;name\n1;{name}".encode(encoding)
    registry.preferences.update_preferences({"timezone": "Europe/Berlin"})
    with pytest.raises(InvalidValueError, match="another code page"):
        import_list(registry, data)
    assert import_list(registry, data, encoding=encoding).rows[0].name == name
    registry.preferences.update_preferences({"timezone": timezone})
    assert import_list(registry, data).rows[0].name == name


def test_western_names_are_not_taken_for_another_code_page(registry):
    names = [
        "Blåbær",
        "Niña",
        "Cœur",
        "Œillet",
        "Conceição",
        "Þórdís",
        "Größe",
        "Pääsky",
        "Šárka",
        "Jo’s",
    ]
    data = "tag;name;£ per m³\n" + "\n".join(f"{index};{name}" for index, name in enumerate(names))
    assert [row.name for row in import_list(registry, data.encode("cp1252")).rows] == names
