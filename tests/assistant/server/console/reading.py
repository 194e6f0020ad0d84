"""What every page must do: work by keyboard, and fit a phone."""

import os
from pathlib import Path


async def enter(page, target):
    """Reaches the target with Tab alone, and presses it."""
    element = await target.element_handle()
    for _ in range(100):
        await page.keyboard.press("Tab")
        if await element.evaluate("element => element === document.activeElement"):
            async with page.expect_navigation():
                return await page.keyboard.press("Enter")
    raise AssertionError(f"Tab does not reach {target}")


async def fits(page, name):
    """On a phone and on a desk. With ROLESQL_SCREENSHOTS set to a folder, both are saved there to look at."""
    for width in (360, 1280):
        await page.set_viewport_size({"width": width, "height": 740})
        assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth"), (name, width)
        if folder := os.environ.get("ROLESQL_SCREENSHOTS"):
            await page.screenshot(path=Path(folder, f"{name}-{width}.png"), full_page=True)
