from datetime import datetime

import pytest

from herdsight.records.datasets import read_dataset
from herdsight_models.datasets import DatasetError

CLEAN = "identity,path,date\n007,a/1.jpg,2025-03-27\nMüsli,b/2.jpg,2025-03-28\n"


def read_metadata(directory, text, name="metadata.csv", encoding="utf-8"):
    (directory / name).write_bytes(text.encode(encoding))
    return read_dataset(directory)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "Herd photos,,\n\n" + CLEAN + ",,\n\n",
        CLEAN.replace("identity,path,date", " Tag ,PATH,Date"),
        CLEAN.replace("2025-03-27", "45743"),
        CLEAN.replace("/", "\\"),
        CLEAN.replace("007", '="007"'),
        CLEAN.replace("2025-03-27", "27.03.2025").replace("2025-03-28", "28 March 2025"),
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text):
    dataset = read_metadata(tmp_path, text, "Metadata.CSV")
    assert [(s.identity, s.path, s.taken_at) for s in dataset.samples] == [
        ("007", tmp_path / "a/1.jpg", datetime.fromisoformat("2025-03-27")),
        ("Müsli", tmp_path / "b/2.jpg", datetime.fromisoformat("2025-03-28")),
    ]
    assert not dataset.skipped


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("9.82E+14,c.jpg,", "rounded"),
        (",c.jpg,", "identity is empty"),
        ("12,c.jpg,01/02/2025", "ambiguous"),
        ("12,c.jpg,soon", "cannot be read"),
    ],
)
def test_a_bad_row_is_skipped_with_its_line_and_cause(tmp_path, row, cause):
    dataset = read_metadata(tmp_path, CLEAN + row)
    assert len(dataset.samples) == 2
    (skipped,) = dataset.skipped
    assert "line 4" in skipped.source
    assert cause in skipped.reason


def test_an_unreadable_table_names_the_cause(tmp_path):
    with pytest.raises(DatasetError, match="header"):
        read_metadata(tmp_path, "cow,file\n1,a.jpg\n")
    with pytest.raises(DatasetError, match="quotation mark"):
        read_metadata(tmp_path, CLEAN + '12,"c.jpg\n13,d.jpg\n')


def test_folders_name_the_animals_and_litter_is_ignored(tmp_path):
    for name in ("007/A.JPG", "007/day 2/b.heic", "007/._A.JPG", "007/notes.txt", "loose.jpg"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    dataset = read_dataset(tmp_path)
    assert [(s.identity, s.path.name) for s in dataset.samples] == [
        ("007", "A.JPG"),
        ("007", "b.heic"),
    ]
    assert len(dataset.skipped) == 2


@pytest.mark.parametrize(
    ("folders", "animals"),
    [
        ("12 12/@eaDir/a.jpg #recycle/13 $RECYCLE.BIN @Recycle/14 #15", ["#15", "12"]),
        ("2025-11-02/12 2025-11-02/13 02.11.2025/14 Nov-2025/15", ["14", "12", "13", "15"]),
        ("12/2025-11-02 12/2025-11-03 2025-11-04", ["12", "12"]),
        ("2025/11/02/12 2025/2025-11-03/13 20251104/14 2025/150", ["12", "150", "13", "14"]),
        ("2025/1 2025/2 2101", ["2025", "2025", "2101"]),
        ("2024/left 2025", ["2024", "2025"]),
        ("heifers/120 heifers/121 Iris/left Iris/right", ["Iris", "Iris"]),
    ],
)
def test_no_date_bin_or_group_is_taken_for_an_animal(tmp_path, folders, animals):
    for directory in folders.split():
        (tmp_path / directory).mkdir(parents=True, exist_ok=True)
        (tmp_path / directory / "photo.jpg").touch()
    assert [sample.identity for sample in read_dataset(tmp_path).samples] == animals


def test_cells_are_read_as_in_a_herd_list_and_bbox_is_used(tmp_path):
    rows = ["1.0;a.jpg;04.03.2025;982000190869343.0;[10, 20, 30, 40]", "Zoë;a.jpg;27.03.2025;n/a;"]
    text = "\n".join(["identity;path;date;eid;bbox", *rows])
    samples = read_metadata(tmp_path, text, encoding="cp1252").samples
    assert [(s.identity, s.taken_at.month, s.get_column("eid"), s.box) for s in samples] == [
        ("1", 3, "982000190869343", (10, 20, 40, 60)),
        ("Zoë", 3, "", None),
    ]
