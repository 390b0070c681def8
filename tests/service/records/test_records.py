import io
import os
import subprocess
import sys
import zipfile

from tests.support.data import encode_side_by_side
from tests.support.programs import install_wildlife_datasets

_LOAD = """
import sys, pandas
from wildlife_datasets.datasets import WildlifeDataset
dataset = WildlifeDataset(sys.argv[1], pandas.read_csv(sys.argv[1] + "/metadata.csv"))
dataset.finalize_catalogue(dataset.df)
print(len(dataset), dataset.num_classes, min(dataset[3].size) > 100)
"""


def test_the_csv_keeps_formulas_text_and_imports_back_unchanged(enrolled_service):
    first = enrolled_service.list_items("/gallery")[0]
    changes = {"tag": "=1+1", "eid": "982 000190869343", "birth_date": "2021-03-04"}
    enrolled_service.http.patch(f"/gallery/{first['id']}", json=changes).raise_for_status()
    exported = enrolled_service.http.get("/gallery?format=csv").content
    assert b'"\'=1+1"' in exported
    assert '"\'=1+1"' in enrolled_service.http.get("/reports/daily?format=csv").text
    report = enrolled_service.http.post("/gallery/import", files={"file": exported}).json()
    assert report["counts"] == {"add": 0, "change": 0, "none": 2, "error": 0}

    described, minimal = enrolled_service.get("/gallery", format="icar")["member"]
    assert described["identifier"] == {"scheme": "std.iso.11785", "id": "982000190869343"}
    assert (described["managementTag"], described["birthDate"]) == ("=1+1", "2021-03-04T00:00:00Z")
    assert (minimal["specie"], minimal["gender"], minimal["status"]) == (
        "Cattle",
        "Unknown",
        "Alive",
    )


def test_wildlife_datasets_loads_the_exported_gallery(enrolled_service, tmp_path):
    zipfile.ZipFile(io.BytesIO(enrolled_service.http.get("/gallery/export").content)).extractall(
        tmp_path
    )
    variables = os.environ | {"PYTHONPATH": str(install_wildlife_datasets())}
    loaded = subprocess.check_output([sys.executable, "-c", _LOAD, tmp_path], env=variables)
    assert loaded.split() == [b"4", b"2", b"True"]


def test_a_departed_animal_is_no_candidate_and_releases_its_tag(enrolled_service, cow_images):
    photo, (first,) = (
        encode_side_by_side(cow_images["first"][1]),
        enrolled_service.list_items("/gallery", search="IRS"),
    )
    path = f"/gallery/{first['id']}"
    enrolled_service.http.patch(path, json={"left_on": "2026-01-01"}).raise_for_status()
    assert [near["tag"] for near in enrolled_service.identify(photo)[0]["candidates"]] == ["second"]
    successor = enrolled_service.enroll("first", encode_side_by_side(cow_images["stranger"][0]))
    assert successor["id"] != first["id"]
    assert enrolled_service.http.patch(path, json={"left_on": None}).status_code == 409
    enrolled_service.http.patch(path, json={"left_on": None, "tag": "back"}).raise_for_status()
    enrolled_service.wait_until_indexed()
    assert enrolled_service.identify(photo)[0]["animal"]["tag"] == "back"
    assert "by night, under infrared" in enrolled_service.get(f"{path}/coverage")["missing"]


def test_a_bad_filter_is_refused_before_the_download_begins(service):
    for field in ("tag", "search"):
        reply = service.http.get("/gallery", params={field: "a\0", "format": "csv"})
        assert (reply.status_code, "control character" in reply.json()["detail"]) == (422, True)
