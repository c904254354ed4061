"""`rlparity cache`."""

from typing import Annotated

from rich.filesize import decimal
from typer import Argument, Context, Typer

from rlparity.host.upstreams.cache_folder import abandoned, cache_root, entries, remove, size_of
from rlparity.host.upstreams.spec import find_upstream

app = Typer(help="Show or clear the cache of installed upstreams.")


@app.callback(invoke_without_command=True)
def show_by_default(context: Context) -> None:
    if context.invoked_subcommand is None:
        show()


@app.command()
def show() -> None:
    """Show where the cache is and what it holds."""
    sizes = {entry: size_of(entry) for entry in entries()}
    print(f"{cache_root()}: {decimal(sum(sizes.values())) if sizes else 'empty'}")
    for entry, size in sizes.items():
        print(f"{decimal(size):>10}  {entry.parent.name}/{entry.name}")


@app.command()
def clear(
    names: Annotated[list[str] | None, Argument(help="Only these upstreams.")] = None,
) -> None:
    """Remove cached upstreams. They are installed again when needed."""
    prefixes = tuple(f"{find_upstream(name).name}-" for name in names or []) or ""
    chosen = {e for e in [*entries(), *abandoned()] if e.name.startswith(prefixes)}
    for entry in chosen:
        remove(entry)
    print(f"Removed {len(chosen)} of the entries in {cache_root()}")
