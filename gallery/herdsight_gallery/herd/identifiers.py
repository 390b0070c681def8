"""Validates and normalizes tags, names and electronic ids."""

import re
import unicodedata

from herdsight_gallery.errors import InvalidValueError

MAX_LENGTH = 200
# ISO 24631-6 puts the flag fields before the country code, after the animal bit as `A` or `1`.
_DECIMAL_EID = re.compile(r"(?:(?:L?A)?(?:0*|[0-9]{6})|1[0-9]{6,7})([0-9]{15})")
# The 64 bits are 16 of flags, of which the first marks an animal, 10 of country and 38 of number.
_HEXADECIMAL_EID = re.compile(r"(?=800[01]|.*[A-F])[0-9A-F]{16}")
_DOTTED_HEXADECIMAL_EID = re.compile(r"([0-9A-F]{3})\.([0-9A-F]{10})", re.IGNORECASE)
_NON_ANIMAL_TAG = re.compile(r"L?[RW][0-9]{16,}|0[0-9]{21,22}")
_NUMBER_BITS = 38


class NonAnimalTagError(InvalidValueError):
    def __init__(self) -> None:
        super().__init__("the eid is of an industrial tag, and not of an animal's")


_MAX_NOTES_LENGTH = 2000


def clean_text(text: str, field: str) -> str:
    text = " ".join(unicodedata.normalize("NFC", text).split())
    if not text:
        raise InvalidValueError(f"the {field} is empty")
    if len(text) > MAX_LENGTH:
        raise InvalidValueError(f"the {field} is longer than {MAX_LENGTH} characters")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in text):
        raise InvalidValueError(f"the {field} holds a control character")
    return text


def clean_name(name: str | None) -> str | None:
    return clean_text(name, "name") if name and name.strip() else None


def normalize_tag(tag: str) -> str:
    """Return the comparison key of `tag`: `uk12` equals `UK12`, but `007` differs from `7`."""
    return clean_text(tag, "tag").casefold()


def normalize_search_text(text: str) -> str:
    """Strip case and accents, so that `alborg` and `ålborg` both match Ålborg."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def clean_eid(eid: str | None) -> str | None:
    """Return ISO 11784's 15 digits, from any grouping or from a reader's other notations."""
    if not eid or not eid.strip():
        return None
    reject_scientific_notation(eid, "eid")
    digits = compact_identifier(eid)
    if match := _DECIMAL_EID.fullmatch(digits):
        return match[1]
    if match := _DOTTED_HEXADECIMAL_EID.fullmatch(eid.strip()):
        country, number = int(match[1], 16), int(match[2], 16)
    elif _HEXADECIMAL_EID.fullmatch(digits):
        bits = int(digits, 16)
        if not bits >> 63:
            raise NonAnimalTagError
        country, number = bits >> _NUMBER_BITS & 0x3FF, bits & (1 << _NUMBER_BITS) - 1
    elif _NON_ANIMAL_TAG.fullmatch(digits):
        raise NonAnimalTagError
    else:
        country = number = 0
    if 0 < country < 1000 and number < 1 << _NUMBER_BITS:
        return f"{country:03}{number:012}"
    if re.fullmatch(r"[0-9]{14}", digits):
        raise InvalidValueError("an eid has 15 digits, not 14: a spreadsheet may drop a first zero")
    raise InvalidValueError("an eid has 15 digits, such as 982 000190869343")


def compact_identifier(identifier: str) -> str:
    """Strip separators and case from `identifier`, for comparison."""
    return re.sub(r"[\s.,_-]", "", unicodedata.normalize("NFKC", identifier)).upper()


def clean_national_id(text: str | None) -> str | None:
    """`NL 6802 5082 9` and `nl680250829` are one id."""
    if not text or not text.strip():
        return None
    reject_scientific_notation(text, "national id")
    return re.sub(r"[\s.]", "", clean_text(text, "national id")).upper() or None


def reject_scientific_notation(text: str, field: str) -> None:
    if re.fullmatch(r"\d([.,]\d+)?E\+\d+|\d[.,]\d+E\d+", text.strip(), re.I):
        raise InvalidValueError(
            f"a spreadsheet rounded the {field} and its digits are lost: format the column as text"
        )


def clean_group(group: str | None) -> str | None:
    return clean_text(group, "group") if group and group.strip() else None


def get_group_key(group: str | None) -> str:
    """Return the comparison key of `group`, which ignores case and spacing."""
    return " ".join((group or "").casefold().split())


def clean_notes(notes: str | None) -> str | None:
    """Unlike other text, notes may have several lines."""
    lines = (notes or "").strip().expandtabs().splitlines()
    if len(text := "\n".join(lines)) > _MAX_NOTES_LENGTH or any(
        unicodedata.category(char) in ("Cc", "Cs") for char in "".join(lines)
    ):
        raise InvalidValueError(
            f"the notes must have at most {_MAX_NOTES_LENGTH} characters, and no control characters"
        )
    return text or None
