"""`/session` and `/keys`: signing a browser in, and keys for other people and programs."""

from fastapi import APIRouter, Request, Response
from pydantic import BaseModel, Field

from herdsight.api.access import COOKIE, Caller
from herdsight.api.parameters import ContextDependency, Id
from herdsight_gallery.db.database import Page
from herdsight_gallery.system.keys import SIGN_IN_LIFETIME, ApiKey, NewApiKey

router = APIRouter(tags=["access"])


class Session(BaseModel):
    read_only: bool
    csrf_token: str | None


class KeyRequest(BaseModel, extra="forbid"):
    name: str = Field(examples=["Milking robot"])
    read_only: bool = False


@router.post("/session", status_code=204)
def sign_in(context: ContextDependency, request: Request, response: Response) -> None:
    """Sets a cookie that stands for the key which this request carries."""
    response.set_cookie(
        COOKIE,
        context.registry.keys.sign_in(request.scope["caller"].key_digest),
        int(SIGN_IN_LIFETIME.total_seconds()),
        secure=request.url.scheme == "https",
        httponly=True,
        samesite="lax",
    )


@router.get("/session")
async def get_session(request: Request) -> Session:
    caller: Caller = request.scope["caller"]
    return Session(read_only=caller.read_only, csrf_token=caller.cookie and caller.csrf_token)


@router.delete("/session", status_code=204)
def sign_out(context: ContextDependency, request: Request, response: Response) -> None:
    context.registry.keys.sign_out(request.cookies.get(COOKIE, ""))
    response.delete_cookie(COOKIE)


@router.get("/keys")
def list_keys(context: ContextDependency) -> Page[ApiKey]:
    return Page(context.registry.keys.list_keys(), None)


@router.post("/keys")
def add_key(context: ContextDependency, body: KeyRequest) -> NewApiKey:
    """This reply is the only place where the key ever shows."""
    return context.registry.keys.add_key(body.name, body.read_only)


@router.delete("/keys/{key_id}", status_code=204)
def revoke_key(context: ContextDependency, key_id: Id) -> None:
    """Browsers that signed in with it are signed out."""
    context.registry.keys.revoke_key(key_id)
