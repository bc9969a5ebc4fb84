"""The routes. Whatever is wrong with a request ends in a 4xx that names the place."""

import asyncio
import json
import logging
import re
import secrets
from collections import Counter
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.resources import files
from typing import Annotated, Any, NamedTuple

from fastapi import Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

import askless
from askless.core.errors import AsklessError, keeping_wording, option
from askless.fitted.model import Model
from askless.fitted.visit_model import VisitModel
from askless.live.case import AnswerError, acquire
from askless.live.interviews import Interviewer
from askless.server import visits
from askless.server.messages import Case, Problem, Step, description, step_message

_SCRIPTS = ("page", "view", "questions", "belief", "dom", "storage", "taps")
_PAGE = {"index.html": "text/html", "page.css": "text/css"} | {
    f"{name}.js": "text/javascript" for name in _SCRIPTS
}
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PAGE_HEADERS = _HEADERS | {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
}
_PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem, "description": "A bad request."}}
_ROUTES = ("/v1/next", "/v1/model", "/health", "/openapi.json")
_LONGEST_MESSAGE = 600
_OF_A_CASE = 'Send a JSON object such as {"answers": {"age": 61}}.'
_OF_A_HISTORY = 'Send a JSON object such as {"history": [{"time": 0, "test": "Na", "value": null}]}.'


class Refusal(Exception):
    """An error that is sent to the client, with its HTTP status and the field of the request at fault."""

    def __init__(self, status: int, message: str, field: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        self.field = field


class _Service(NamedTuple):
    """What differs between serving interviews and serving visits over time."""

    request: type[BaseModel]
    reply: type[BaseModel]
    example: str
    answer: Callable[[Any], BaseModel]
    description: BaseModel
    page: Mapping[str, str]


def create_app(
    served: Interviewer | VisitModel, token: str | None = None, max_body: int = 2**20, threads: int = 1
) -> FastAPI:
    """Warm up the model and build its service.

    The page and /health need no token, since they reveal nothing about the model.
    """
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise AsklessError("The token must be one or more ASCII letters, digits or signs, with no spaces.")
    if isinstance(served, VisitModel):
        answer_history = partial(_answer_history, served)
        service = _Service(
            visits.History, visits.Orders, _OF_A_HISTORY, answer_history, visits.describe(served), {}
        )
    else:
        _warm(served.model)
        service = _Service(Case, Step, _OF_A_CASE, partial(_answer, served), description(served), _PAGE)
    # FastAPI's own documentation pages load scripts from other sites. Addresses are relative, so that they
    # hold behind a proxy's path prefix.
    app = FastAPI(
        title="askless",
        version=askless.__version__,
        docs_url=None,
        redoc_url=None,
        servers=[{"url": "."}],
        redirect_slashes=False,
    )
    app.add_exception_handler(Refusal, _refuse)
    app.add_exception_handler(HTTPException, _refuse)
    pool = ThreadPoolExecutor(threads)
    described = service.description.model_dump_json()
    # Messages name options as the command or as Python does. Requests run in other contexts, which would
    # lose that setting, so it is captured here.
    answer = keeping_wording(service.answer)
    too_large = f"The body is over {max_body:,} bytes. Send less, or raise {option('max_body')}."

    async def authorise(
        request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
    ) -> None:
        _check_token(request, str(token))

    guarded: dict[str, Any] = {"dependencies": [Depends(authorise)] if token else [], "responses": _PROBLEMS}

    body = {"required": True, "content": {"application/json": {"schema": _schema_of(service.request)}}}

    @app.post("/v1/next", response_model=service.reply, openapi_extra={"requestBody": body}, **guarded)
    async def next_step(request: Request) -> Response:
        """Say what to get next for one case, or give its answer."""
        _check_site(request)
        case = _parse_case(await _body(request, max_body, too_large), service)
        step = await asyncio.get_running_loop().run_in_executor(pool, answer, case)
        return _json(step.model_dump_json())

    @app.head("/v1/model", include_in_schema=False, **guarded)
    @app.get("/v1/model", response_model=type(service.description), **guarded)
    async def describe_model() -> Response:
        """List the features, with their wording and their answers."""
        return _json(described)

    @app.head("/health", include_in_schema=False)
    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answer once the model is warm."""
        return {"status": "ok"}

    for name, kind in service.page.items():
        _add_file(app, name, kind)
    return app


def _warm(model: Model) -> None:
    """Run one made-up case, so that no request waits for a kernel to compile."""
    usual = {
        column.name: column.levels[0] if column.levels else column.low for column in model.schema.columns
    }
    if model.terms.stake:
        usual[model.terms.stake.name] = model.terms.stake.mean
    acquire(model, lambda _: usual)


def _check_token(request: Request, token: str) -> None:
    scheme, _, offered = request.headers.get("authorization", "").partition(" ")
    if scheme.lower() != "bearer" or not secrets.compare_digest(offered.strip().encode(), token.encode()):
        raise Refusal(
            401, "The token is missing or wrong. Send 'Authorization: Bearer TOKEN'.", "Authorization"
        )


def _check_site(request: Request) -> None:
    # Without this, any page that the user visits could post interviews to a server on loopback.
    if request.headers.get("sec-fetch-site") == "cross-site":
        raise Refusal(
            403, "Pages of other sites may not post here. Call it from your server.", "Sec-Fetch-Site"
        )


def _parse_case(body: bytes, service: _Service) -> BaseModel:
    try:
        content = json.loads(body, object_pairs_hook=_without_repeats)
    except (ValueError, RecursionError) as error:
        raise Refusal(400, f"The body is not JSON ({error}). {service.example}", "body") from None
    if not isinstance(content, dict):
        raise Refusal(422, f"The body is not an object. {service.example}", "body")
    try:
        return service.request.model_validate(content)
    except ValidationError as error:
        first = error.errors()[0]
        field = ".".join(map(str, first["loc"])) or "body"
        raise Refusal(422, f"{field}: {first['msg']}. {service.example}", field) from None


async def _body(request: Request, most: int, too_large: str) -> bytes:
    """Read the body, up to `most` bytes. The bytes are counted, since a chunked request states no length."""
    body = bytearray()
    try:
        async for part in request.stream():
            body += part
            if len(body) > most:
                raise Refusal(413, too_large, "body")
    except ClientDisconnect:
        raise Refusal(400, "The request was cut short. Send it again.", "body") from None
    return bytes(body)


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """Build a JSON object, and refuse a repeated key, of which `json` would silently keep the last."""
    members = dict(pairs)
    if len(members) < len(pairs):
        name = Counter(name for name, _ in pairs).most_common(1)[0][0]
        raise Refusal(422, f"{name!r} occurs twice in one object; keep one.", name)
    return members


def _answer(interviewer: Interviewer, case: Case) -> Step:
    try:
        step, warnings = interviewer.step(case.answers, case.finish, case.id, case.attempt)
    except AnswerError as error:
        raise Refusal(422, str(error), f"answers.{error.name}") from None
    except OSError as error:
        logging.getLogger("uvicorn.error").error("Cannot write the log: %s", error)
        raise Refusal(503, "The interview could not be saved. Try again later.") from None
    return step_message(interviewer, step, warnings)


def _answer_history(model: VisitModel, case: visits.History) -> visits.Orders:
    try:
        return visits.answer(model, case)
    except AsklessError as error:
        raise Refusal(422, str(error), "history") from None


def _schema_of(request: type[BaseModel]) -> dict[str, Any]:
    """A request's JSON schema with its definitions inlined, as references would break in openapi.json."""
    schema = request.model_json_schema()
    text = json.dumps({key: part for key, part in schema.items() if key != "$defs"})
    for name, part in schema.get("$defs", {}).items():
        text = text.replace(json.dumps({"$ref": f"#/$defs/{name}"}), json.dumps(part))
    return dict(json.loads(text))


def _add_file(app: FastAPI, name: str, kind: str) -> None:
    # The exported protocol page guards against double taps with the same script.
    folder = files("askless.export") / "templates" if name == "taps.js" else files("askless.server") / "page"
    content = (folder / name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, media_type=kind, headers=_PAGE_HEADERS)

    app.add_route("/" + name.removesuffix("index.html"), send, include_in_schema=False)


def _json(text: str, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(text, status, _HEADERS | (headers or {}), "application/json")


async def _refuse(request: Request, error: Exception) -> Response:
    """Turn an error into a JSON reply. A known route with a trailing slash is redirected instead."""
    path = request.url.path
    if isinstance(error, HTTPException) and path.endswith("/") and path[:-1] in _ROUTES:
        return Response(status_code=307, headers={"Location": f"../{path.split('/')[-2]}"})
    if isinstance(error, Refusal):
        status = error.status
        message = str(error)
        field = error.field
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    else:
        assert isinstance(error, HTTPException)
        status = error.status_code
        field = None
        headers = dict(error.headers or {})
        message = f"{error.detail}. The routes are POST /v1/next, GET /v1/model and GET /health."
    # json.dumps, unlike pydantic, can write the broken Unicode that a message may quote.
    problem = {"error": message[:_LONGEST_MESSAGE], "field": field and field[:_LONGEST_MESSAGE]}
    return _json(json.dumps(problem), status, headers)
