"""The web service of `unfilled serve`. A request is only ever records, and nothing of one is printed."""

import hmac
import ipaddress
import json
import threading
import warnings
from collections.abc import Callable, Collection
from typing import Any

import polars as pl
from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from starlette.requests import ClientDisconnect

import unfilled as uf
from unfilled.analysis.monitoring.scoring import LiveScoring
from unfilled.cli.output import say
from unfilled.data.cells.clock import microseconds
from unfilled.data.cells.patterns import is_event
from unfilled.data.cells.roles import unshifted
from unfilled.data.cohort.cohort import Cohort
from unfilled.data.readers.table import read_rows
from unfilled.errors import KEYWORD_SPELLING, InputError, in_python, listed, quoted
from unfilled.estimators.base import allowing, trained

MOST_BYTES = 10_000_000
_MOST_SAMPLES = {"predict": 10_000, "explain": 10}
_JSON = "application/json"
_ROLES = ("id", "time", "variable", "value", "unit", "start", "end", "every", "at_risk", "group", "birth")


def service(scoring: LiveScoring, id: str | None, token: str | None, hosts: Collection[str]) -> FastAPI:
    """The application. With a `token`, all but `/health` ask for it. `hosts` are the names that it answers to."""

    def check_caller(request: Request) -> None:
        # A page that has been rebound to this address still sends its own name.
        if not _is_ours(request.headers.get("host", ""), hosts):
            raise HTTPException(
                400, "The Host header names another machine. Start the service with --allow-host."
            )
        given = request.headers.get("authorization", "").encode("latin-1")
        if (
            token
            and request.scope["path"] != "/health"
            and not hmac.compare_digest(given, f"Bearer {token}".encode())
        ):
            raise HTTPException(
                401, "Send the header Authorization: Bearer TOKEN.", {"WWW-Authenticate": "Bearer"}
            )

    app = FastAPI(
        title="unfilled", version=uf.__version__, openapi_url=None, dependencies=[Depends(check_caller)]
    )
    answers = _Answers(scoring, id)
    body = {"requestBody": {"required": True, "content": {_JSON: {"schema": answers.schema()}}}}

    @app.post("/predict", openapi_extra=body)
    async def predict(request: Request) -> Response:
        """Each sample's prediction, and what is doubtful about it."""
        return await run_in_threadpool(answers.respond, answers.predictions, await _content(request))

    @app.post("/explain", openapi_extra=body)
    async def explain(request: Request) -> Response:
        """How far each observation moves its sample's prediction."""
        return await run_in_threadpool(answers.respond, answers.explanations, await _content(request))

    @app.get("/model")
    def model() -> dict[str, Any]:
        """What the model is, and what it reads."""
        return answers.description()

    @app.get("/health")
    def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/openapi.json", include_in_schema=False)
    def schema() -> dict[str, Any]:
        return app.openapi()

    return app


def is_loopback(host: str) -> bool:
    return host == "localhost" or ((address := _address(host)) is not None and address.is_loopback)


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host.strip("[]"))
    except ValueError:
        return None


def _is_ours(header: str, hosts: Collection[str]) -> bool:
    name = (header.rpartition(":")[0] if header.rpartition(":")[2].isdigit() else header).lower()
    listens_widely = any(each in ("0.0.0.0", "::") for each in hosts)
    return name.strip("[]") in hosts or is_loopback(name) or (listens_widely and _address(name) is not None)


async def _content(request: Request) -> bytes:
    # A form on another site can post any other type without asking first.
    if request.headers.get("content-type", "").partition(";")[0].strip().lower() != _JSON:
        raise HTTPException(415, f"Send JSON, with the header Content-Type: {_JSON}.")
    too_large = HTTPException(
        413, f"A request may have up to {MOST_BYTES:,} bytes. Send fewer patients at a time."
    )
    if int(request.headers.get("content-length", 0)) > MOST_BYTES:
        raise too_large
    content = bytearray()
    try:
        async for chunk in request.stream():
            content += chunk
            if len(content) > MOST_BYTES:
                raise too_large
    except ClientDisconnect:
        raise HTTPException(400, "The request was cut off.") from None
    return bytes(content)


class _Answers:
    """From a request's body to its answer, one at a time."""

    def __init__(self, scoring: LiveScoring, id: str | None) -> None:
        self._scoring = scoring
        self._id = id
        self._turn = threading.Lock()
        self._model = trained(scoring.model.estimator)
        self._tables = ("rows",) if self._model.view.window.clock is None else ("events", "static", "labels")

    def respond(
        self, answer: Callable[[dict[str, Any]], tuple[str, pl.DataFrame]], content: bytes
    ) -> Response:
        KEYWORD_SPELLING.set(in_python)
        with self._turn, warnings.catch_warnings(record=True, action="always") as caught:
            try:
                name, rows = answer(self._parsed(content))
            except HTTPException:
                raise
            except InputError as error:
                raise HTTPException(422, str(error)) from None
            except Exception as error:  # Its message and its traceback could show a patient's data.
                say(f"A request failed with {type(error).__name__}.")
                raise HTTPException(500, f"It failed with {type(error).__name__}. Send it again.") from None
        result = {name: json.loads(rows.with_columns(pl.col(pl.Duration).dt.to_string()).write_json())}
        if said := list(
            dict.fromkeys(str(each.message) for each in caught if each.category is uf.DataWarning)
        ):
            result["warnings"] = said
        return Response(json.dumps(result), media_type=_JSON)

    def predictions(self, body: dict[str, Any]) -> tuple[str, pl.DataFrame]:
        return "predictions", self._scoring.scored(self._cohort(body), body.get("now"))[1]

    def explanations(self, body: dict[str, Any]) -> tuple[str, pl.DataFrame]:
        if "now" in body:
            raise InputError('/explain takes no "now". Leave it out.')
        model = self._scoring.model
        estimator = allowing(model.estimator, self._scoring.allow)
        cohort = self._cohort(body)
        if len(cohort) > 1 and self._model.layout.roles.every is not None:
            cohort = cohort[[*(cohort.ids[1:] != cohort.ids[:-1]), True]]
        _check_size(cohort, "explain")
        return "explanations", uf.explain(estimator, cohort, horizon=model.settings.get("horizon")).to_frame()

    def _parsed(self, content: bytes) -> dict[str, Any]:
        """The body, of which nothing can be taken for a path, a URL or a query."""
        try:
            body = json.loads(content)
            json.dumps(body, ensure_ascii=False).encode()  # Refuses half a character.
        except (ValueError, RecursionError) as error:
            raise HTTPException(400, f"The body is no JSON: {error}.") from None
        main = self._tables[0]
        known = (*self._tables, "now")
        if not isinstance(body, dict) or not body.get(main) or not set(body) <= set(known):
            raise InputError(f"Send an object with some {quoted(main)}, and with no key but {listed(known)}.")
        if not isinstance(body.get("now"), str | int | float | None):
            raise InputError('"now" must be a time, written as those of the events are.')
        for name in self._tables:
            records = body.get(name) or []
            if not isinstance(records, list) or not all(isinstance(each, dict) for each in records):
                raise InputError(f"{quoted(name)} must be a list of records, each an object by column.")
            if any(isinstance(cell, dict | list) for each in records for cell in each.values()):
                raise InputError(f"Each cell of {quoted(name)} must be a number, a text, a boolean or null.")
        return body

    def _cohort(self, body: dict[str, Any]) -> Cohort:
        main, *sides = (body.get(name) or None for name in self._tables)
        keywords: dict[str, Any] = {"like": self._scoring.like(body.get("now"))} | (
            {"id": self._id} if self._id else {}
        )
        if not sides:
            cohort = read_rows(main, **keywords)
        else:
            cohort = uf.read_events(main, static=sides[0], labels=sides[1], **keywords)
        _check_size(cohort, "predict")
        return cohort

    def description(self) -> dict[str, Any]:
        model = self._scoring.model
        window = self._model.view.window
        roles = {
            name: each for name, each in self._model.layout.roles.state().items() if name in _ROLES and each
        }
        return {
            "hash": model.hash,
            "estimator": self._model.usage.estimator,
            "outcome": getattr(self._model.record, "target", None),
            "window": window.clock and window.clock.spell(window.length),
            "roles": roles | ({"id": self._id} if self._id else {}),
            "variables": self._model.view.vocabulary.kinds,
        } | model.settings

    def schema(self) -> dict[str, Any]:
        """That of a request, with the model's own columns."""
        roles = self._model.layout.roles
        variables = self._model.view.vocabulary.variables
        cell = {"type": ["number", "string", "boolean", "null"]}

        def columns(*names: Any) -> dict[str, Any]:
            return {each: cell for name in names if name in roles.reserved for each in roles.columns_of(name)}

        def inputs(is_static: bool | None) -> dict[str, Any]:
            return {
                each.source: cell | ({"examples": list(each.levels)} if each.levels else {})
                for each in variables
                if is_static in (None, bool(each.column) and each.source not in roles.columns)
            }

        id = {self._id: cell} if self._id else columns(roles.id)
        events = columns(roles.time, roles.variable, roles.value, roles.unit)
        if roles.variable is None:
            events |= inputs(False)
        elif roles.variable in events:
            events[roles.variable] = cell | {"examples": list(inputs(False))}
        anchors = (unshifted(each) for each in (roles.start, roles.end, *roles.at_risk))
        anchors = (name for name in anchors if not is_event(name) and microseconds(name) is None)
        own = {
            "rows": inputs(None),
            "events": events,
            "static": inputs(True) | columns(roles.birth),
            "labels": columns(*anchors),
        }
        tables = {
            name: {"type": "array", "items": {"type": "object", "properties": id | own[name]}}
            for name in self._tables
        }
        now = {
            "now": {
                "type": ["string", "number"],
                "description": 'Score only those who are due then, or "now".',
            }
        }
        return {"type": "object", "required": [self._tables[0]], "properties": tables | now}


def _check_size(cohort: Cohort, purpose: str) -> None:
    if len(cohort) > _MOST_SAMPLES[purpose]:
        raise HTTPException(
            413, f"/{purpose} takes up to {_MOST_SAMPLES[purpose]:,} samples. Send fewer at a time."
        )
