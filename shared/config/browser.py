"""The `playwright_mcp` section."""

from typing import Literal

from pydantic import Field

from shared.config.section import Folder, Section, Text

BROWSER = "browser"  # The source of its tools, and its `capability_hint`.
PACKAGE = "@playwright/mcp@0.0.86"  # Also in infra/workspace/Dockerfile.
LEAST_MEMORY = 2**30


class BrowserConfig(Section):
    """[A browser](../build/computer-use.md) for each user. A user's runs and parallel tasks share
    its tabs, so give it to one task at a time. A request with `privateData` gets none, and nor does
    one that may come from many people.

    Every connection passes a proxy that refuses private addresses, unless `private_hosts` allows
    them. A proxy of your own is not used, and the size of what a page loads is not bounded.
    """

    enabled: bool = False
    """Offers the tools `browser__*` to a planned agent's tasks, and to agents whose `tools` select
    them.
    """
    browser: Literal["chromium", "firefox", "webkit"] = "chromium"
    """Firefox and WebKit need Playwright's own builds. Only Chromium keeps WebRTC to the proxy."""
    headless: bool | None = None
    """If this is not set, there is a window wherever there is a screen."""
    startup_timeout_seconds: float = Field(60, gt=0, le=600)
    """For the start of a user's browser, with any download of the package."""
    storage_state_path: Folder | None = None
    """A JSON file for cookies and local storage, in place of the store. It is not encrypted. The
    operator's logins are at this path, and each user's beside it.
    """
    user_data_dir: Folder | None = None
    """A folder for a whole profile, in place of the store or that file. It is not encrypted. In a
    workspace, the profile stays there, whatever the path.
    """
    viewport_width: int = Field(1280, ge=100, le=4096)
    """In pixels."""
    viewport_height: int = Field(720, ge=100, le=4096)
    """In pixels."""
    in_workspace: bool = False
    """Runs each browser headless in a workspace with a network, as the Function app always does.
    That needs a `WORKSPACE_MEMORY` of `1g`, and on Azure `ACI_OPEN_SUBNET_ID`.
    """
    executable_path: str | None = None
    """The browser's program. If this is not set, it is Chromium or Chrome on the `PATH`, or else
    Playwright's.
    """
    command: list[Text] = Field(["npx", "--yes", PACKAGE], min_length=1)
    """Starts Playwright's tool server. Change it to use a copy that you have installed."""
