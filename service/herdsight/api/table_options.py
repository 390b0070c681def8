"""The form fields by which a person states how a table is to be read."""

from typing import Literal

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from herdsight.records.columns import TableOptions, TableSchema
from herdsight.records.timestamps import DateOrder
from herdsight_gallery.errors import InvalidValueError

CodePage = Literal[
    "windows-1250", "windows-1251", "windows-1252", "windows-1253", "windows-1254", "windows-1257"
]


class TableForm(BaseModel):
    date_order: DateOrder | None = Field(None, description="If the dates do not tell")
    sheet: str | None = Field(None, description="If several sheets hold such a table")
    encoding: CodePage | None = Field(None, description="Of text that is not Unicode")
    columns: str | None = Field(
        None, description="A JSON object of field and heading", examples=['{"eid": "Chip"}']
    )
    lines: str | None = Field(
        None,
        description="A JSON object that says whether to read a line",
        examples=['{"7": false}'],
    )

    def to_options(self, schema: TableSchema) -> TableOptions:
        try:
            lines = TypeAdapter(dict[int, bool]).validate_json(self.lines or "{}")
        except ValidationError as error:
            raise InvalidValueError(
                "lines must be a JSON object that gives true or false for a line number"
            ) from error
        try:
            columns = TypeAdapter(dict[str, str | None]).validate_json(self.columns or "{}")
        except ValidationError:
            columns = None
        if columns is None or not columns.keys() <= schema.headings.keys():
            raise InvalidValueError(
                "columns must be a JSON object that gives a heading, or null, "
                f"for any of {', '.join(schema.headings)}"
            )
        choice = {name: (heading or "").strip() or None for name, heading in columns.items()}
        return TableOptions(self.date_order, self.sheet or None, choice, self.encoding, lines)
