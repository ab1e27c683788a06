"""Run one node's agent against a broker. The basestation gives it its place in the tree."""

try:
    import argparse
    import logging
    from pathlib import Path

    from node_agent.runtime.imports import import_without

    # paho wants it only to find a proxy for sockets of its own, and it takes over 2 MB.
    import_without("paho.mqtt.client", "urllib.request")

    from node_agent.agent import Agent
    from node_agent.errors import BadInput
    from node_agent.model.names import token
    from node_agent.mqtt.broker import parse_broker
    from node_agent.protocol.clock import BasestationClock
    from node_agent.protocol.topics import Topics
    from node_agent.readings.source import SPOOL_BYTES, SPOOL_FILES, LocalFiles
    from node_agent.reducers.executor import ReduceExecutor
    from node_agent.runtime import usercode
    from node_agent.runtime.event_loop import as_service, run
    from node_agent.spool.files import usual_folders
except KeyboardInterrupt:
    # On a Pi, these imports take seconds.
    raise SystemExit from None


def _content(path: str) -> str:
    try:
        return Path(path).read_bytes().decode()
    except OSError as error:
        raise argparse.ArgumentTypeError(f"{path}: {error.strerror}") from None


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m node_agent",
        description=__doc__,
        epilog="Example: python -m node_agent --node 7 --broker mqtt://localhost:1883. "
        "An argument @FILE stands for the lines of that file.",
        fromfile_prefix_chars="@",
    )
    add = parser.add_argument
    node = parser.add_mutually_exclusive_group(required=True).add_argument
    node("--node", metavar="ID", help="this node's id in the network")
    node("--node-file", dest="node", type=_content, metavar="FILE", help="holds exactly that id")
    add("--broker", required=True, metavar="URL", help="mqtt://host:port or mqtts://host:port")
    add("--name", default="default", help="the basestation's [run] name")
    add("--username", help="user name at the broker")
    add("--password-file", type=Path, metavar="FILE", help="file that holds its password")
    add("--ca-file", type=Path, metavar="FILE", help="CA that signed the broker's certificate")
    add("--cert-file", type=Path, metavar="FILE", help="client certificate")
    add("--key-file", type=Path, metavar="FILE", help="key of the client certificate")
    add(
        "--reducer",
        action="append",
        default=[],
        metavar="FILE.py:NAME",
        help="this host's copy of a user's reducer; repeat it for each",
    )
    add("--scheduler", metavar="FILE.py:NAME", help="its copy of a user's distributed scheduler")
    add("--readings", type=Path, metavar="FILE", help="this node's share of a table of readings")
    add("--sensor", metavar="FILE.py:NAME", help="function that reads a live sensor")
    add("--spool", type=Path, metavar="DIR", help="where a sensor's readings are kept")
    add("--spool-mb", type=float, default=SPOOL_BYTES / 2**20, help="size of a spool file")
    add("--spool-files", type=int, default=SPOOL_FILES, help="most files of a spool")
    return parser


def _spool(args: argparse.Namespace) -> Path:
    """A spool that is under the home folder stays in use, since it may hold uncounted readings."""
    name = f"{token(args.node)}.spool"
    if args.spool:
        return Path(args.spool, name)
    paths = [folder / name for folder in usual_folders(args.name)]
    if not paths:
        raise BadInput("this user has no home folder for the spool; give --spool DIR")
    return next(filter(Path.exists, paths), paths[0])


async def _serve(args: argparse.Namespace) -> None:
    topics = Topics(args.name)
    access = args.username, args.password_file, args.ca_file, args.cert_file, args.key_file
    broker = parse_broker(args.broker, *access)
    for reference in filter(None, (*args.reducer, args.sensor, args.scheduler)):
        usercode.split(reference)
    if args.readings and not args.readings.is_file():
        raise BadInput(f"{args.readings}: no such file; check --readings")
    if not 0 < args.spool_mb <= 64:
        raise BadInput(f"--spool-mb cannot be {args.spool_mb}; give a number above 0, at most 64")
    if args.spool_files < 2:
        raise BadInput(f"--spool-files cannot be {args.spool_files}; give 2 or more")
    kept, size = _spool(args) if args.sensor else None, int(args.spool_mb * 2**20)
    files = LocalFiles(
        args.readings,
        args.sensor,
        kept,
        size,
        args.scheduler,
        args.spool_files,
        sensor_process=True,
    )
    log = logging.getLogger("rootward")
    log.info("node %r waits for a basestation named %r on %s", args.node, args.name, broker.url)
    async with ReduceExecutor(tuple(args.reducer)) as executor:
        await Agent(args.node, topics, files, BasestationClock(), executor).serve(broker, log)


def main() -> None:
    with as_service("node_agent"):
        try:
            args = _parser().parse_args()
        except UnicodeDecodeError as error:
            raise BadInput(f"an @FILE is not {error.encoding} text; save it as that") from None
        run(_serve(args))


if __name__ == "__main__":
    main()
