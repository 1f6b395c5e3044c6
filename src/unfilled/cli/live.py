"""The commands for a model in live use: `monitor` and `serve`."""

import json
import os
import socket
from pathlib import Path
from typing import Annotated

from typer import Argument, Exit, Option

import unfilled as uf
from unfilled.cli.flags import flag, name_list
from unfilled.cli.guard import check_outputs
from unfilled.cli.options import AsJson, Cause, Horizon
from unfilled.cli.output import print_result, say, show
from unfilled.cli.predict import LogFolder, scoring_with
from unfilled.cli.reading import Allow, ModelFile, Several, words_of
from unfilled.data.formats import kinds
from unfilled.errors import InputError, printable, require

_TOKEN = "UNFILLED_TOKEN"


def monitor(
    log: Annotated[Path, Argument(metavar="LOG", help="The folder that --log has filled.")],
    labels: Annotated[Several, flag("FILE", "The ids and their outcomes, as far as they are known.")] = None,
    period: Annotated[str, flag("LENGTH", "Such as 1w, 1mo or 1q.")] = "1mo",
    as_of: Annotated[str | None, flag("DATE", "The date of the review, if not today.")] = None,
    since: Annotated[str | None, flag("DATE", "Leave out the alarms of earlier periods.")] = None,
    y: Annotated[
        str | None, Option("--target", metavar="<COL>", help="The outcome, if it is not named as at fit.")
    ] = None,
    delay: Annotated[str | None, flag("LENGTH", "How long an outcome takes to be known.")] = None,
    report: Annotated[Path | None, flag("FILE", "Write an HTML report.")] = None,
    as_json: AsJson = False,
) -> None:
    """Say what changed in a log of scores, when, and what to do. Exits with 3 on an alarm."""
    check_outputs({"--report": (report, kinds.REPORT)}, labels or ())
    result = uf.monitor(log, labels, period=period, as_of=as_of, since=since, y=y, delay=delay)
    if as_json:
        print_result(json.dumps(result.to_dict(), indent=2))
    else:
        show(result)
    if report is not None:
        result.to_html(report)
        say(f"Wrote {report}.")
    if result.alarms:
        raise Exit(3)


def serve(
    model: ModelFile,
    port: Annotated[int, flag("N", "With 0, any free port.", min=0, max=65535)] = 8000,
    host: Annotated[str, flag("ADDRESS", f"Any but loopback needs a token in {_TOKEN}.")] = "127.0.0.1",
    allow_host: Annotated[Several, flag("NAME", "A further name that clients call this machine by.")] = None,
    log: LogFolder = None,
    id: Annotated[
        str | None, flag("COL", "The column that names the subject, if the model has none.")
    ] = None,
    horizon: Horizon = None,
    cause: Cause = None,
    allow: Allow = None,
) -> None:
    """Answer POST /predict and /explain with a model's results, for research and silent trials."""
    for module in ("fastapi", "uvicorn"):
        require(module, extra="serve", purpose="Serving a model")
    import uvicorn

    from unfilled.cli.service import is_loopback, service

    if not (token := os.environ.get(_TOKEN, "").strip()) and not is_loopback(host):
        raise InputError(
            f"On {printable(host)}, other machines could ask for scores. Set {_TOKEN} to a long secret, which clients "
            "then send as a bearer token."
        )
    scoring = scoring_with(model, log, words_of(allow), id is not None, horizon=horizon, cause=cause)
    app = service(scoring, id, token, [each.lower() for each in (host, *(name_list(allow_host) or ()))])
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server((host, port), family=family) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        place = f"[{host}]" if ":" in host else host
        say(f"Serving {scoring.model.hash} at http://{place}:{listener.getsockname()[1]}")
        uvicorn.Server(uvicorn.Config(app, access_log=False, log_level="critical")).run([listener])
