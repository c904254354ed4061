"""A package index on loopback that serves HTML only, and wheels to put on it."""

import base64
import threading
import zipfile
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer


def publish(folder, name, version, files, metadata="", yanked=False):
    project, stem = folder / name, f"{name.replace('-', '_')}-{version}"
    project.mkdir(parents=True, exist_ok=True)
    wheel = project / f"{stem}-py3-none-any.whl"
    info = {
        "METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n{metadata}",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
    }
    with zipfile.ZipFile(wheel, "w") as archive:
        for path, text in (files | {f"{stem}.dist-info/{k}": x for k, x in info.items()}).items():
            archive.writestr(path, text)
    with (project / "index.html").open("a") as page:
        page.write(f'<a href="{wheel.name}"{" data-yanked" * yanked}>{wheel.name}</a>\n')


@contextmanager
def serving(folder, login=None):
    """Gives HOST:PORT. `login` is the USER:PASSWORD that it demands."""

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            wanted = login and f"Basic {base64.b64encode(login.encode()).decode()}"
            if wanted and self.headers["Authorization"] != wanted:
                self.send_response(401)
                self.send_header("WWW-Authenticate", 'Basic realm="index"')
                self.send_header("Content-Length", "0")
                return self.end_headers()
            return super().send_head()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()
