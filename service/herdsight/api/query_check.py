"""Rejects unknown query parameters, because an ignored filter would return the wrong animal."""

from collections.abc import Iterator

from fastapi import Request
from fastapi.dependencies.models import Dependant

from herdsight_gallery.errors import InvalidValueError

_PAGING = {"cursor", "limit"}  # every list takes them, even one that is too short to have pages


async def reject_unknown_parameters(request: Request) -> None:
    query = request.query_params
    if not query:
        return
    known = set(_iterate_query_parameters(request.scope["route"].dependant))
    for name in query:
        if name not in known and not (request.method == "GET" and name in _PAGING):
            hint = f"takes {', '.join(sorted(known))}" if known else "takes none"
            raise InvalidValueError(f"'{name[:50]}' is no query parameter here: this route {hint}")
        if len(query.getlist(name)) > 1:
            raise InvalidValueError(f"the query parameter '{name}' is given more than once")


def _iterate_query_parameters(dependant: Dependant) -> Iterator[str]:
    yield from (parameter.alias for parameter in dependant.query_params)
    for dependency in dependant.dependencies:
        yield from _iterate_query_parameters(dependency)


async def reject_unknown_form_fields(request: Request) -> None:
    """Reject the fields that the route would drop. FastAPI has parsed the form already."""
    known = {parameter.alias for parameter in request.scope["route"].dependant.body_params}
    if unknown := (await request.form()).keys() - known:
        raise InvalidValueError(
            f"'{min(unknown)[:50]}' is no field here: this route takes {', '.join(sorted(known))}"
        )
