"""Exports a herd, saves it again with LibreOffice in each format, and imports what it saved.

It needs `soffice` on the PATH. With a folder as its argument, it keeps the files there.
"""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from herdsight.records import exports
from herdsight.records.columns import TableOptions
from herdsight.records.herd_import import import_herd
from herdsight.records.spreadsheet import generate_xlsx
from herdsight_gallery.registry import Registry

HERD = """tag,name,eid,national_id,birth_date,sex,left_on
007,Zoë,040000190869343,AT 19 0869 343,2021-03-04,female,
7,=1+1,982000190869344,,2020-04-03,male,2025-01-02
1E5,Total Eclipse,,276000900000101,,,
3-4,,,,,,
"""
FORMATS = {
    "xlsx": "xlsx",
    "xls": "xls",
    "ods": "ods",
    "csv": "csv:Text - txt - csv (StarCalc):59,34,1",  # semicolons, in Windows-1252
}


def main() -> None:
    with TemporaryDirectory() as temporary:
        directory = Path(temporary)
        output_directory = Path(sys.argv[1]) if sys.argv[1:] else directory / "saved"
        registry = Registry(directory)
        import_herd(registry, HERD.encode(), TableOptions(), apply=True)
        export = exports.export_herd(registry.animals.iterate_animals())
        (source := directory / "herd.xlsx").write_bytes(
            b"".join(generate_xlsx(export.header, export.rows))
        )
        profile = f"-env:UserInstallation={(directory / 'profile').as_uri()}"
        for suffix, export_filter in FORMATS.items():
            command = ["soffice", profile, "--headless", "--convert-to", export_filter, "--outdir"]
            subprocess.run(
                [*command, str(output_directory), str(source)], check=True, capture_output=True
            )
            counts = import_herd(
                registry, (output_directory / f"herd.{suffix}").read_bytes(), TableOptions()
            ).counts
            print(f"{suffix}: {counts['none']} of {sum(counts.values())} animals unchanged")
        registry.database.close()


if __name__ == "__main__":
    main()
