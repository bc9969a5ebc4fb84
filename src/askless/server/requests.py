"""Read a request with care: whatever is wrong with it ends in a 4xx that names the place."""

import json
import secrets
from collections import Counter
from typing import Any

from pydantic import ValidationError
from starlette.requests import ClientDisconnect, Request

from askless.server.messages import Case

_EXAMPLE = 'Send a JSON object such as {"answers": {"age": 61}}.'


class Refusal(Exception):
    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status, self.field = status, field


def check_token(request: Request, token: str | None) -> None:
    if token is None:
        return
    scheme, _, offered = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secrets.compare_digest(offered.strip().encode(), token.encode()):
        raise Refusal(
            401, "The token is missing or wrong. Send 'Authorization: Bearer TOKEN'.", "Authorization"
        )


async def read_case(request: Request, max_body: int) -> Case:
    # Without this, any page that the user visits could post interviews to a server on loopback.
    if request.headers.get("sec-fetch-site") == "cross-site":
        raise Refusal(
            403, "Pages of other sites may not post here. Call it from your server.", "Sec-Fetch-Site"
        )
    body = await _body(request, max_body)
    try:
        content = json.loads(body, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is not JSON ({error}). {_EXAMPLE}", "body") from None
    if not isinstance(content, dict):
        raise Refusal(422, f"The body is not an object. {_EXAMPLE}", "body")
    try:
        return Case.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "body"
        raise Refusal(422, f"{field}: {first['msg']}. {_EXAMPLE}", field) from None


async def _body(request: Request, most: int) -> bytes:
    """Count what arrives, since a chunked request states no length."""
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > most:
                raise Refusal(
                    413, f"The body is over {most:,} bytes. Send less, or raise --max-body.", "body"
                )
    except ClientDisconnect:
        raise Refusal(400, "The request was cut short. Send it again.", "body") from None
    return bytes(body)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        name = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise Refusal(422, f"{name!r} occurs twice in one object; keep one.", name)
    return members
