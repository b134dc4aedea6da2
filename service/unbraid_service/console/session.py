"""Signing in and out. The guard checks the key first, and the cookie from then on."""

from fastapi import APIRouter, Request, Response

from unbraid_service import context, guard

router = APIRouter(include_in_schema=False)

SESSION_SECONDS = 7 * 86400


@router.get("/session")
async def read_session(request: Request) -> dict[str, str | None]:
    """The caller's name, or null on a service without keys."""
    app, owner = context.of(request)
    return {"owner": owner if app.settings.owners else None}


@router.post("/session")
async def sign_in(request: Request, response: Response) -> dict[str, str | None]:
    app, owner = context.of(request)
    if app.settings.owners and (key := guard.bearer_key(request.headers)):
        await _close(request)
        token = await app.sessions.open(owner, SESSION_SECONDS)
        _set_cookie(request, response, f"{token}.{guard.signed(token, key)}", SESSION_SECONDS)
    return await read_session(request)


@router.delete("/session", status_code=204)
async def sign_out(request: Request, response: Response) -> None:
    await _close(request)
    _set_cookie(request, response, "", 0)


async def _close(request: Request) -> None:
    if cookie := guard.session_cookie(request):
        await context.of(request)[0].sessions.close(cookie[0])


def _set_cookie(request: Request, response: Response, value: str, seconds: int) -> None:
    response.set_cookie(
        guard.cookie_name(request),
        value,
        max_age=seconds,
        path=None,  # the browser then takes the folder of /session, with any proxy's prefix
        secure=request.headers.get("origin", "").startswith("https:"),
        httponly=True,
        samesite="lax",  # a link in a mail opens a report, and no other site's request has it
    )
