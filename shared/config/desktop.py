"""The `app_control` section."""

from pydantic import Field, PositiveFloat, PositiveInt

from shared.config.llm_access import DEFAULT
from shared.config.section import Section

APP_CONTROL = "app_control"
NO_DESKTOP = "a Function app has no desktop. Turn this off, or run `cortex serve` on your machine"


class AppControlConfig(Section):
    """[Tools for the desktop](../build/computer-use.md) of the machine that runs Cortex. One action
    runs at a time, and five minutes without an answer denies it.

    Linux needs X11, `xdotool` and `xclip`. Reading its windows also needs `at-spi2-core`,
    `gir1.2-atspi-2.0` and `python3-gi`. On macOS, the program that starts Cortex needs the
    permissions Accessibility, Screen Recording and Automation. Windows needs PowerShell 5.1.
    Wayland's windows, and those of a Windows administrator, are out of reach.
    """

    enabled: bool = False
    """Offers the tools `app_control__*` to the default tenant's operator. The Function app refuses
    this.
    """
    hitl_enabled: bool = True
    """Approval cannot be turned off, so false only gives a warning."""
    timeout_seconds: PositiveFloat = 30
    """Limit: Seconds of one desktop action. One that changes something then has an unknown
    outcome.
    """
    sdef_max_chars: PositiveInt = 8000
    """The length at which the result of `discover_interface` is cut."""
    max_vision_steps: int = Field(10, ge=1, le=100)
    """Limit: Model calls in one `operate_by_sight`. It then stops, and lists its moves."""
    vision_provider: str = DEFAULT
    """The model of `operate_by_sight`, which must take images and call tools."""
