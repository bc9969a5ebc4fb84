"""The routes."""

import asyncio
import json
import logging
import re
from concurrent.futures import ThreadPoolExecutor
from importlib.resources import files
from typing import Annotated, Any

from fastapi import Depends, FastAPI, Request, Response
from fastapi.security import HTTPBearer
from starlette.exceptions import HTTPException

import askless
from askless.core.errors import AsklessError
from askless.fitted.model import Model
from askless.live.acquiring import acquire
from askless.live.answers import AnswerError
from askless.live.interviews import Interviewer
from askless.server.messages import Case, Description, Problem, Step, description, step_message
from askless.server.requests import Refusal, check_token, read_case

_PAGE = {
    "index.html": "text/html",
    "page.css": "text/css",
    "page.js": "text/javascript",
    "view.js": "text/javascript",
}
_HEADERS = {"Cache-Control": "no-store", "X-Content-Type-Options": "nosniff"}
_PAGE_HEADERS = _HEADERS | {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'; form-action 'none'",
    "Referrer-Policy": "no-referrer",
}
_PROBLEMS: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem, "description": "A bad request."}}
_CASE_BODY = {"required": True, "content": {"application/json": {"schema": Case.model_json_schema()}}}
_LONGEST_MESSAGE = 600


def create_app(
    interviewer: Interviewer, token: str | None = None, max_body: int = 2**20, threads: int = 1
) -> FastAPI:
    """Warm the model and build its service. The page and /health need no token, and tell nothing."""
    if token is not None and not re.fullmatch(r"[!-~]+", token):
        raise AsklessError("The token must be one or more ASCII letters, digits or signs, with no spaces.")
    _warm(interviewer.model)
    # FastAPI's own documentation pages load scripts from other sites.
    app = FastAPI(title="askless", version=askless.__version__, docs_url=None, redoc_url=None)
    app.add_exception_handler(Refusal, _refuse)
    app.add_exception_handler(HTTPException, _refuse)
    pool, described = ThreadPoolExecutor(threads), description(interviewer).model_dump_json()

    async def authorise(
        request: Request, _: Annotated[object, Depends(HTTPBearer(auto_error=False))]
    ) -> None:
        check_token(request, token)

    guarded: dict[str, Any] = {"dependencies": [Depends(authorise)] if token else [], "responses": _PROBLEMS}

    @app.post("/v1/next", response_model=Step, openapi_extra={"requestBody": _CASE_BODY}, **guarded)
    async def next_step(request: Request) -> Response:
        """Say what to get next for one case, or give its answer."""
        case = await read_case(request, max_body)
        return _json(await asyncio.get_running_loop().run_in_executor(pool, _answer, interviewer, case))

    @app.get("/v1/model", response_model=Description, **guarded)
    async def describe_model() -> Response:
        """List the features, with their wording and their answers."""
        return _json(described)

    @app.get("/health")
    async def health() -> dict[str, str]:
        """Answer once the model is warm."""
        return {"status": "ok"}

    for name, kind in _PAGE.items():
        _add_file(app, name, kind)
    return app


def _warm(model: Model) -> None:
    """Run one made-up case, so that no request waits for a kernel to compile."""
    usual = {
        column.name: column.levels[0] if column.levels else column.low for column in model.schema.columns
    }
    acquire(model, lambda _: usual)


def _answer(interviewer: Interviewer, case: Case) -> str:
    try:
        evidence, warnings = interviewer.read(case.answers)
    except AnswerError as error:
        raise Refusal(422, str(error), f"answers.{error.name}") from None
    try:
        step = interviewer.step(evidence, case.finish, case.id)
    except OSError as error:
        logging.getLogger("uvicorn.error").error("Cannot write the log: %s", error)
        raise Refusal(503, "The interview could not be saved. Try again later.") from None
    return step_message(interviewer, step, warnings).model_dump_json()


def _add_file(app: FastAPI, name: str, kind: str) -> None:
    content = (files("askless.server") / "page" / name).read_bytes()

    async def send(_: Request) -> Response:
        return Response(content, media_type=kind, headers=_PAGE_HEADERS)

    app.add_route("/" + name.removesuffix("index.html"), send, include_in_schema=False)


def _json(text: str, status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(text, status, _HEADERS | (headers or {}), "application/json")


async def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, Refusal):
        status, message, field = error.status, str(error), error.field
        headers = {"WWW-Authenticate": "Bearer"} if status == 401 else {}
    else:
        assert isinstance(error, HTTPException)
        status, field, headers = error.status_code, None, dict(error.headers or {})
        message = f"{error.detail}. The routes are POST /v1/next, GET /v1/model and GET /health."
    # json.dumps, unlike pydantic, can write the broken Unicode that a message may quote.
    problem = {"error": message[:_LONGEST_MESSAGE], "field": field and field[:_LONGEST_MESSAGE]}
    return _json(json.dumps(problem), status, headers)
