"""Reading the database. It needs no secrets, and no running bot."""

import json
import sys
import time
from collections.abc import Iterable

import click

from bot import export
from bot.prose import count, duration, utc
from bot.triage.replay import replay as triage_replay
from handlers.cli.options import DURATION, config_option, reading_from
from handlers.config import Config

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


@click.command()
@config_option
@json_option
def status(config: Config, as_json: bool) -> None:
    """List the open drains."""
    with reading_from(config) as store:
        drains, pause = store.drains.open(), store.pauses.current()
    records = [export.drain_record(drain) for drain in drains]
    if as_json:
        _print_json(records)
        return
    if pause:
        click.echo(f"Paused by {pause.actor} since {utc(pause.since)}: {pause.reason}")
    rows = [("CLUSTER", "NODE", "STATE", "FOR", "REASON")]
    for drain, record in zip(drains, records, strict=True):
        note = f" [blocked: {record['blocked']}]" if drain.blocked else ""
        note += f" [{record['waiting']}]" if drain.waiting else ""
        age = duration(time.time() - (drain.out_since or drain.since))
        rows.append((drain.cluster, drain.node, drain.state, age, drain.reason + note))
    widths = [max(len(row[column]) for row in rows) for column in range(4)] + [0]
    lines = ("  ".join(map(str.ljust, row, widths)) for row in rows)
    click.echo("\n".join(lines) if drains else "No open drains.")


@click.command()
@config_option
@json_option
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")
def history(config: Config, as_json: bool, as_csv: bool) -> None:
    """Print the log, oldest first."""
    if as_json and as_csv:
        raise click.UsageError("choose one of --json and --csv")
    with reading_from(config) as store:
        records = map(export.entry_record, store.log.entries())
        if as_json:
            _print_json(records)
        elif as_csv:
            export.write_csv(sys.stdout, export.ENTRY_COLUMNS, records)
        else:
            for each in records:
                place = "/".join(filter(None, (each["cluster"], each["node"]))) or "-"
                detail = f"  [{each['detail']}]" if each["detail"] else ""
                click.echo(
                    f"{each['at']}  {place}  {each['event']}  {each['actor']}  "
                    f"{each['reason']}{detail}"
                )


@click.command()
@config_option
@json_option
@click.option("--last", type=DURATION, default="30d", show_default=True, help="How far back.")
def replay(config: Config, as_json: bool, last: float) -> None:
    """Print what the stored signals would have proposed under this configuration."""
    with reading_from(config) as store:
        found = list(triage_replay(store, config.site, time.time() - last))
    if as_json:
        _print_json(vars(each) | {"at": export.timestamp(each.at)} for each in found)
        return
    for each in found:
        notes = ", ".join(filter(None, (each.automation, "not proposed then" * each.is_new)))
        place = f"{each.cluster}/{each.node}".rstrip("/")
        click.echo(
            f"{utc(each.at)}  {place}  {each.severity}  {each.reason}"
            + f"  [{notes}]" * bool(notes)
        )
    click.echo(f"{count(len(found), 'proposal')}. Nothing was changed.")


def _print_json(records: Iterable[export.Record]) -> None:
    """A record a line, as it is read: the log may be far larger than memory."""
    sys.stdout.write("[")
    for number, record in enumerate(records):
        sys.stdout.write(("," if number else "") + "\n" + json.dumps(record))
    sys.stdout.write("\n]\n")


COMMANDS = [status, history, replay]
