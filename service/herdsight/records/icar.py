"""Animals in ICAR's Animal Data Exchange format."""

import re
from collections.abc import Iterable

from herdsight_gallery.herd.animals import Animal

_EU_COUNTRY_CODES = (
    "AT|BE|BG|CY|CZ|DE|DK|EE|EL|ES|FI|FR|GR|HR|HU|IE|IT|LT|LU|LV|MT|NL|PL|PT|RO|SE|SI|SK"
)
# ICAR's well-known schemes, by the form of their ids.
_SCHEMES = {
    "uk.cts.eartag": r"UK\d{12}",
    "eu.bovine": rf"({_EU_COUNTRY_CODES})\d{{6,12}}",
    "usa.ain": r"840\d{12}|USA\d{12,13}",
    "us.bovine": r"US\d{6,12}",
    "eu.animalId": r"(040|056|100|191|196|203|208|233|246|250|276|300|348|372|380|428|440|442|470"
    r"|528|616|620|642|703|705|724|752)\d{12}",
    "nz.digad.birthid": r"[A-Z]{3,4}-\d\d-\d{1,4}",
    "nz.nait.visualid": r"\d{2,8}-\d\d-\d{1,6}",
    "au.nlis": r"[A-Z3][A-Z]{1,3}\d{4,6}[A-Z]{3}\d{4,5}",
}


def build_collection(animals: Iterable[Animal], farm_id: str) -> dict[str, object]:
    members = [_build_resource(animal, farm_id) for animal in animals]
    return {"view": {"totalItems": len(members), "totalPages": 1}, "member": members}


def _detect_scheme(national_id: str) -> str:
    known = (scheme for scheme, pattern in _SCHEMES.items() if re.fullmatch(pattern, national_id))
    return next(known, "herdsight.national-id")


def _build_resource(animal: Animal, farm_id: str) -> dict[str, object]:
    schemes = {
        "std.iso.11785": animal.eid,
        _detect_scheme(animal.national_id or ""): animal.national_id,
        "herdsight.animal": f"{farm_id}-{animal.id}",
    }
    first, *others = (
        {"scheme": scheme, "id": identifier} for scheme, identifier in schemes.items() if identifier
    )
    fields = {
        "resourceType": "icarAnimalCoreResource",
        "identifier": first,
        "alternativeIdentifiers": others,
        "specie": "Cattle",
        "gender": (animal.sex or "unknown").capitalize(),
        "birthDate": animal.birth_date and f"{animal.birth_date}T00:00:00Z",
        "managementTag": animal.tag,
        "name": animal.name,
        "status": "OffFarm" if animal.left else "Alive",
    }
    return {name: value for name, value in fields.items() if value}
