"""Our own Prefect server's process: on loopback, with no telemetry, and apart from the user's database."""

import asyncio
import gc
import os
import shutil
import socket
import sqlite3
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

from fincompute.cluster.embedded import LOOPBACK
from fincompute.cluster.service import serve_parent


def configure(home: Path, url: str, lasting: bool) -> None:
    os.chdir(home)  # away from any .env or prefect.toml
    settings = {
        "HOME": home,
        "SERVER_ANALYTICS_ENABLED": False,
        "SERVER_DATABASE_MIGRATE_ON_START": False,
        "SERVER_REGISTER_BLOCKS_ON_START": lasting,
        "SERVER_UI_ENABLED": lasting,
        "SERVER_UI_API_URL": url,
        "SERVER_UI_STATIC_DIRECTORY": home / "ui",
        "SERVER_CORS_ALLOWED_ORIGINS": url.removesuffix("/api"),  # or any web page could call it
    }
    os.environ.update({f"PREFECT_{name}": str(value) for name, value in settings.items()}, DO_NOT_TRACK="1")


async def make_database(database: Path, empty: Path) -> None:
    """Migrations take seconds, so the first database that they make is kept for copying."""
    from prefect.server.database import provide_database_interface

    new = not database.exists()
    if new and empty.exists():
        shutil.copy(empty, database)
        return
    await provide_database_interface().create_db()
    if new:
        with suppress(OSError, sqlite3.Error), closing(sqlite3.connect(database)) as source:
            empty.parent.mkdir(parents=True, exist_ok=True)
            draft = empty.with_suffix(f".{os.getpid()}")
            with closing(sqlite3.connect(draft)) as copy:
                source.backup(copy)
            draft.replace(empty)


async def serve(listener: socket.socket, lasting: bool, when_ready: Callable[[], object]) -> None:
    import uvicorn
    from prefect.server.api.server import create_app

    server = uvicorn.Server(
        uvicorn.Config(create_app(ephemeral=not lasting), log_level="error", lifespan="on")
    )
    serving = asyncio.create_task(server.serve([listener]))
    while not (server.started or serving.done()):
        await asyncio.sleep(0.02)
    if server.started:
        gc.freeze()
        gc.enable()
        when_ready()
    await serving


async def main() -> None:
    (kept_at, port, empty_database), scratch, announce = serve_parent()
    gc.disable()  # starting builds a great many objects, and no garbage
    home = Path(kept_at or scratch)
    home.mkdir(parents=True, exist_ok=True)
    listener = socket.create_server((LOOPBACK, int(port)))
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    url = f"http://{LOOPBACK}:{listener.getsockname()[1]}/api"
    configure(home, url, lasting=bool(kept_at))
    await make_database(home / "prefect.db", Path(empty_database))
    await serve(listener, bool(kept_at), lambda: announce(url))


if __name__ == "__main__":
    asyncio.run(main())
