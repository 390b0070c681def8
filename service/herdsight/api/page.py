"""The web page: static files that call the public API."""

import mimetypes
from pathlib import Path

from fastapi import APIRouter, Request, Response
from fastapi.openapi.docs import get_swagger_ui_html
from xstatic.pkg import leaflet

from herdsight.api.access import DOCS_FILES
from herdsight_gallery.errors import NotFoundError

_WEB_DIRECTORY = Path(__file__).parents[1] / "web"
_FILES = {
    file.relative_to(_WEB_DIRECTORY).as_posix(): file for file in _WEB_DIRECTORY.rglob("*.*")
} | {f"lib/{name}": Path(leaflet.BASE_DIR, name) for name in ("leaflet.js", "leaflet.css")}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; base-uri 'none'; "
    "form-action 'self'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
_TYPES = mimetypes.MimeTypes()  # without Windows' registry, which may call a script plain text

router = APIRouter(include_in_schema=False)


@router.get("/")
def get_page(request: Request) -> Response:
    return get_web_file("index.html" if request.scope["caller"] else "sign-in.html")


@router.get("/docs")
def get_api_docs() -> Response:
    """Its links are relative, so that it works under whatever path a proxy gives the service."""
    return get_swagger_ui_html(
        openapi_url="./openapi.json",
        title="herdsight API",
        swagger_js_url=f".{DOCS_FILES}/swagger-ui-bundle.js",
        swagger_css_url=f".{DOCS_FILES}/swagger-ui.css",
        swagger_favicon_url="./web/icon.svg",
        swagger_ui_parameters={"validatorUrl": None},
    )


@router.get("/web/{name:path}")
def get_web_file(name: str) -> Response:
    if name not in _FILES:
        raise NotFoundError("the page has no such file")
    return Response(
        _FILES[name].read_bytes(), headers=_HEADERS, media_type=_TYPES.guess_type(name)[0]
    )
