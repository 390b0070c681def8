"""RFID reads in tables, as different programs write them."""

import io
from contextlib import closing
from datetime import UTC, datetime, time, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from herdsight.records.columns import TableOptions
from herdsight.records.read_import import import_read_table
from herdsight.records.timestamps import parse_timestamp
from herdsight_gallery.activity.streams import Camera
from herdsight_gallery.errors import InvalidValueError
from herdsight_gallery.herd.identifiers import clean_eid
from herdsight_gallery.registry import Registry

EID = "982000190869343"
READ = (EID, datetime(2025, 3, 14, 5, 30, 5, tzinfo=UTC))
LAST_YEAR = datetime.now(UTC).year - 1


@pytest.fixture(scope="module")
def preview(tmp_path_factory):
    with closing((registry := Registry(tmp_path_factory.mktemp("reads"))).database):
        registry.preferences.update_preferences({"timezone": "Europe/Amsterdam"})
        stream_id = registry.streams.save_camera(Camera("exit"))

        def run(data, **options):
            data = data if isinstance(data, bytes) else data.encode()
            return import_read_table(
                registry, stream_id, None, data, TableOptions(**options), apply=False
            )

        yield run


def list_reads(report):
    return [(row.eid, row.time) for row in report.rows]


@pytest.mark.parametrize(
    "text",
    [
        f"eid,time\n{EID},2025-03-14T05:30:05Z",
        "EID,VID,Date,Time\n982 000190869343,7,14/03/2025,06:30:05\n,8,14/03/2025,06:31:00",
        f"Milkings\n\nTransponder;Datum;Tijd\n{EID};14-03-2025;6.30.05\nTotaal;;",
        "RFID\tDate/Time\n982-000190869343\t3/14/2025 6:30:05\u202fAM",
        f"Electronic ID,Timestamp\n{EID},1741930205",
        f"eid,date,time\n{EID},45730,06:30:05",
        "eid,time\n" + "".join(chr(0xFF10 + int(digit)) for digit in EID) + ",1741930205000",
        f"eid,time\n{EID},Fri Mar 14 2025 07:30:05 GMT+0200 (Eastern European Standard Time)",
        f"eid,time\n{EID},2025-03-14 00:30:05 UTC-5",
        f"eid,time\n{EID},2025-03-14 00:30:05 EST",
        f"eid,time\n{EID},Fri Mar 14 05:30:05 UTC 2025",
        f"eid,date,time\n{EID},2025-03-14,00:30:05 -0500",
        f"EID,Date (UTC),Time (UTC)\n{EID},2025-03-14,05:30:05",
        f"EID,Timestamp_UTC\n{EID},2025-03-14 05:30:05",
        f"EID;Fecha;Hora [GMT+13]\n{EID};14/03/2025;6:30:05 p. m.",
        f"Transponder,Date,Milking Time\n{EID},2025-03-14 06:30:05,07:12",
        f"EID,Date,Time\n{EID},2025-03-14 00:00:00,06:30:05",
        f"{EID},,14/03/2025,06:30:05,,",
        f"FeedTime,CowTag\n3/14/2025 6:30:05,000000000{EID}",
    ],
)
def test_every_form_gives_the_same_read(preview, text):
    assert list_reads(preview(text)) == [READ]


def test_a_workbook_with_real_dates_and_times(preview):
    book, file = Workbook(), io.BytesIO()
    book.active.append(["EID", "Date", "Time"])
    book.active.append([int(EID), datetime.fromisoformat("2025-03-14"), time(6, 30, 5)])
    book.save(file)
    assert list_reads(preview(file.getvalue())) == [READ]


@pytest.mark.parametrize(
    "day", [f"{LAST_YEAR % 100}-03-14", f"14.03.{LAST_YEAR % 100}", f"3/14/{LAST_YEAR % 100}"]
)
def test_a_two_digit_year_is_where_it_is_recent(preview, day):
    assert (
        preview(f"eid,date,time\n{EID},{day},12:00:05").rows[0].time.date().isoformat()
        == f"{LAST_YEAR}-03-14"
    )


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_the_repeated_hour_is_settled_by_the_order_of_the_rows(preview, step):
    rows = [
        f"{EID},2025-10-26 {clock}:05"
        for clock in ("01:50", "02:20", "02:55", "02:05", "02:40", "03:02")
    ]
    report = preview("\n".join(["eid,time", *rows[::step]]))
    assert [f"{row.time:%H:%M}" for row in report.rows] == [
        "23:50",
        "00:20",
        "00:55",
        "01:05",
        "01:40",
        "02:02",
    ]


def test_each_row_that_is_no_read_is_listed(preview):
    rows = [
        f"LA {EID},2025-03-14 06:30:05",
        "LR 0006 0000000012340001,2025-03-14 06:31:05",
        f"{EID},2025-10-26 02:30:00",
        "Total: 3,",
    ]
    report = preview("\n".join(["eid,time", *rows]))
    assert list_reads(report) == [READ]
    for line, cause in zip(report.skipped, ("not an animal", "came twice", "no eid"), strict=True):
        assert cause in line.reason


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("cow,litres\n7,21", "headings for an eid and a time"),
        ("eid,time\n9.82E+14,2025-03-14 06:30", "line 2: a spreadsheet rounded"),
        (f"eid,time\n{EID}1,2025-03-14 06:30", "15 digits"),
        (f"eid,time\n{EID},03/04/2025 06:30:05", "line 2: .* reads two ways"),
        (f"eid,time\n{EID},{LAST_YEAR % 100}-03-{LAST_YEAR % 100 - 1} 06:30:05", "reads two ways"),
        (f"eid,date\n{EID},2025-03-14", "holds no time of day"),
        (f"eid,time\n{EID},06:30:05", "cannot be read"),
        (f"eid,time\n{EID},2025-03-14 06:30:05 IST", "zone cannot be read"),
        (f"eid,time (CST)\n{EID},2025-03-14 06:30:05", "ambiguous"),
        (f"eid,time\n{EID},2099-03-14 06:30:05", "in the future"),
    ],
)
def test_what_is_lost_or_ambiguous_is_refused(preview, text, cause):
    with pytest.raises(InvalidValueError, match=cause):
        preview(text)


@given(st.integers(1, 999), st.integers(0, 2**38 - 1), st.integers(0, 1))
def test_each_notation_of_iso_11784_gives_one_eid(country, number, flag):
    eid, bits = f"{country:03}{number:012}", 1 << 63 | flag << 48 | country << 38 | number
    forms = (
        f"{bits:016X}",
        f"{country:03X}.{number:010X}",
        f"LA 00000 {flag} {eid}",
        f"100000{flag}{eid}",
    )
    assert {clean_eid(form) for form in forms} == {eid}


@given(
    st.datetimes(datetime.fromisoformat("2001-01-01"), datetime.fromisoformat("2099-01-01")),
    st.integers(-48, 56),
    st.sampled_from(
        [
            "%Y-%m-%dT%H:%M:%S%z",
            "%d.%m.%Y %H:%M:%S GMT%z",
            "%d/%m/%Y %I:%M:%S %p UTC%:z",
            "%a %b %d %Y %H:%M:%S %z",
        ]
    ),
)
def test_a_stated_offset_is_honored(local_time, quarter_hours, pattern):
    expected = local_time.replace(
        microsecond=0, tzinfo=timezone(timedelta(minutes=15 * quarter_hours))
    )
    assert (
        parse_timestamp(expected.strftime(pattern), "day first", ZoneInfo("Asia/Tokyo")) == expected
    )


def test_reads_are_previewed_and_their_columns_chosen_as_for_a_herd_list(client):
    def send(**fields):
        return client.post(
            path, files={"file": f"Nr,Oor,Wanneer\n1,{EID},2025-03-14 06:30".encode()}, data=fields
        ).json()

    path = f"/streams/{client.post('/streams', json={'name': 'exit'}).json()['id']}/reads"
    columns = '{"eid": "Oor", "time": "Wanneer"}'
    assert send()["headings"] == ["Nr", "Oor", "Wanneer"]
    report = send(columns=columns, apply=False)
    assert (report["added"], report["applied"], report["ignored_columns"]) == (1, False, ["Nr"])
    assert client.get(path).json()["items"] == []
    assert (send(columns=columns)["added"], send()["already_there"]) == (1, 1)


def test_json_of_wrong_keys_is_refused_by_its_first_key(client):
    path = f"/streams/{client.post('/streams', json={'name': 'exit'}).json()['id']}/reads"
    response = client.post(path, json={f"key {number}": 0 for number in range(1000)})
    assert response.json()["detail"] == "'key 0' is no field here: send reads, and optionally zone"
