"""Sources on the web: a file as it is, or its records page by page."""

import json
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

from soak.faults.website import Answer, Website
from soak.history import Table
from soak.stores.files import Files

PAGE = 12
# By the way of paging.
QUERIES = {"link": "", "page": "?page={page}", "offset": "?offset={offset}", "cursor": "?cursor={cursor}"}


class WebFile(Files):
    line: Website

    def __init__(self, name: str, folder: Path, tables: list[Table]) -> None:
        super().__init__(name, folder, tables)
        self.line = Website(self.answer)
        self.site = f"http://127.0.0.1:{self.line.server_port}"

    def settings(self) -> str:
        return f'url = "{self.site}/{self.path(self.tables[0]).name}"'

    def answer(self, address: str) -> Answer:
        path = self.folder / Path(address).name
        if not path.exists():
            return Answer(b"", status="404 Not Found")
        return Answer(path.read_bytes(), {"ETag": f'"{path.stat().st_mtime_ns}"'})


class Api(WebFile):
    """It does not count its records, so only the connection can tell that an answer is cut short."""

    def __init__(self, paging: str, folder: Path, tables: list[Table]) -> None:
        super().__init__("json", folder, tables)
        self.paging = paging

    def settings(self) -> str:
        return f'url = "{self.site}/{self.tables[0].name}{QUERIES[self.paging]}"'

    def answer(self, address: str) -> Answer:
        rows, query = json.loads(self.path(self.tables[0]).read_bytes()), dict(parse_qsl(urlsplit(address).query))
        start = PAGE * max(int(query["page"]) - 1, 0) if "page" in query else int(next(iter(query.values()), 0))
        following = start + PAGE if start + PAGE < len(rows) else None
        page: dict[str, object] = {"data": rows[start : start + PAGE]}
        headers = {"Content-Type": "application/json"}
        if self.paging == "cursor":
            page["next_cursor"] = following and str(following)
        if self.paging == "link" and following:
            headers["Link"] = f'<?from={following}>; rel="next"'
        return Answer(json.dumps(page, indent=0).encode(), headers, is_chunked=True)
