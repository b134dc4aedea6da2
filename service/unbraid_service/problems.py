"""Every error as application/problem+json, or as a page. Status codes live here alone."""

import errno
import logging
from collections.abc import Mapping, Sequence
from http import HTTPStatus
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from redis import RedisError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from unbraid_core.errors import UnbraidError
from unbraid_core.types.error_text import error_text
from unbraid_service.console import pages

log = logging.getLogger("unbraid.api")

MEDIA_TYPE = "application/problem+json"
STATUS = {
    "malformed_request": 400,
    "unauthorized": 401,
    "forbidden_origin": 403,
    "forbidden_host": 403,
    "job_not_found": 404,
    "baseline_not_found": 404,
    "not_found": 404,
    "method_not_allowed": 405,
    "upload_stalled": 408,
    "no_result": 409,
    "arrays_gone": 410,
    "too_large": 413,
    "unsupported_format": 415,
    "unsupported_media_type": 415,
    "invalid_request": 422,
    "invalid_record": 422,
    "invalid_spec": 422,
    "invalid_baseline": 422,
    "idempotency_key_reused": 422,
    "queue_full": 429,
    "internal_error": 500,
    "store_full": 503,
    "store_unavailable": 503,
    "no_worker": 503,
}
RETRY_AFTER = {"queue_full": 10, "store_full": 60, "store_unavailable": 1, "no_worker": 1}


class Refusal(UnbraidError):
    """An error that only HTTP has."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code

    def __str__(self) -> str:
        return str(self.args[1])


def problem(
    request: Request, code: str, detail: str, headers: Mapping[str, str] | None = None
) -> Response:
    status = HTTPStatus(STATUS.get(code, 422))
    detail = detail.encode(errors="replace").decode()  # a file's name may hold lone surrogates
    if from_browser(request):
        response = pages.error(request, status, code, detail)
    else:
        body = {"title": status.phrase, "status": status.value, "code": code, "detail": detail}
        response = Response(orjson.dumps(body), status, media_type=MEDIA_TYPE)
    response.headers.update(headers or {})
    if code in RETRY_AFTER:
        response.headers["Retry-After"] = str(RETRY_AFTER[code])
    return response


def invalid(errors: Sequence[Mapping[str, Any]], given: Any = None) -> Refusal:
    """Pydantic's errors about `given`, as a 422."""
    in_model = all(error["loc"][:1] == ("model",) for error in errors)
    return Refusal("invalid_spec" if in_model else "invalid_request", error_text(errors, given))


def from_browser(request: Request) -> bool:
    """Whether a person opened this address. Some HTTP libraries accept plain text/html too."""
    return request.headers.get("accept", "").startswith("text/html,application/xhtml+xml")


def refuse_other_filters(request: Request, *known: str) -> None:
    if unknown := sorted(set(request.query_params) - set(known)):
        detail = f"{unknown[0][:40]!r} is not a filter. Use {', '.join(known)}."
        raise Refusal("invalid_request", detail)


def handle_errors(app: FastAPI) -> None:
    kinds = UnbraidError, RequestValidationError, HTTPException, RedisError, OSError
    for kind in (*kinds, ClientDisconnect, Exception):
        app.add_exception_handler(kind, answer)


async def answer(request: Request, error: Exception) -> Response:
    match error:
        case UnbraidError():
            return problem(request, error.code, str(error))
        case RequestValidationError():
            return _invalid_request(request, error)
        case HTTPException(status_code=405):
            detail = f"This route does not take {request.method}. /docs lists what each takes."
            return problem(request, "method_not_allowed", detail, error.headers)
        case HTTPException():
            return problem(request, "not_found", "There is no such route. /docs lists them all.")
        case ClientDisconnect():
            return problem(request, "malformed_request", "The request broke off. Send it again.")
        case RedisError():
            log.warning("Redis did not serve a request: %s", str(error)[:200])
            detail = "The store is not answering. Accepted jobs are safe. Try again shortly."
            return problem(request, "store_unavailable", detail)
        case OSError(errno=errno.ENOSPC | errno.EDQUOT):
            return problem(request, "store_full", "The service's disk is full. Try again later.")
    if isinstance(error, OSError):  # uvicorn logs the others
        log.error("a request met an error", exc_info=error)
    return problem(
        request, "internal_error", "The service met an error of its own. Its log has the details."
    )


def _invalid_request(request: Request, error: RequestValidationError) -> Response:
    errors = error.errors()
    if errors[0]["type"] == "json_invalid":
        cause = errors[0]["ctx"]["error"]
        return problem(request, "malformed_request", f"The body is not valid JSON: {cause}.")
    # FastAPI starts each path with the part of the request: query, path, header or body.
    errors = [each | {"loc": each["loc"][1:]} for each in errors]
    return problem(request, "invalid_request", error_text(errors, error.body))
