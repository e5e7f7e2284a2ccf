"""`drainbot demo`, in a real browser."""

import asyncio
import re
import subprocess

import pytest
from playwright.async_api import async_playwright, expect

from tests.labs.peers import require
from tests.labs.process import BARE_ENV, DRAINBOT
from tests.slack.test_demo_page import QUIET


@pytest.fixture
async def demo(tmp_path):
    """Its address. It must ignore the configuration and tokens around it, and leave nothing."""
    (tmp_path / "drainbot.toml").write_text("not TOML")
    env = BARE_ENV | {"TMPDIR": str(tmp_path), "SLACK_BOT_TOKEN": "xoxb-not-for-the-demo"}
    pipes = dict.fromkeys(("stdout", "stderr"), subprocess.PIPE)
    process = await asyncio.create_subprocess_exec(DRAINBOT, "demo", cwd=tmp_path, env=env, **pipes)
    try:
        line = await asyncio.wait_for(process.stdout.readline(), 30)
        yield re.search(r"http://127\.0\.0\.1:\d+/", line.decode())[0]
    finally:
        process.terminate()
        _, errors = await asyncio.wait_for(process.communicate(), 30)
    assert (process.returncode, errors.decode()) == (0, "")
    assert [path.name for path in tmp_path.iterdir()] == ["drainbot.toml"]


@pytest.fixture
async def page(demo):
    chromium = require("chromium", install="apt-get install chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET)
        page = await browser.new_page()
        await page.goto(demo)
        # A card plans for the spares that are ready, so each story starts with all of them.
        parked = page.locator("article", has_text="checked, and parked")
        await expect(parked).to_have_count(3, timeout=30_000)
        yield page
        await browser.close()


async def test_fault_in_the_demo_becomes_a_card_whose_approval_empties_the_node(page):
    await page.get_by_role("button", name="GPU falls off the bus").click()
    messages = page.locator("#messages")
    await expect(messages).to_contain_text("Drain gpu-005?", timeout=30_000)

    await page.get_by_role("button", name="Approve").click()
    await expect(messages).to_contain_text("gpu-005: drained, out of service", timeout=30_000)
    await expect(page.locator("#fleet .out")).to_contain_text("gpu-005")


async def test_crash_hang_and_dead_node_in_the_demo_each_end_with_the_job_running_again(page):
    for mishap in ("A job hangs", "A job crashes", "A node dies"):
        await page.get_by_role("button", name=mishap).click()
    for job, needs_a_click in (("mixtral", False), ("speech", True), ("vision", True)):
        card = page.locator("article", has_text=f"({job})").first
        if needs_a_click:
            await card.get_by_role("button", name="Approve").click()
        await expect(card).to_contain_text("ran again", timeout=30_000)
    await expect(page.locator("#fleet :is(.out, .cordoned)")).to_have_count(3)


async def test_node_in_the_demo_mends_itself_and_relapses_and_the_patrol_finds_another(page):
    messages, fault = page.locator("#messages"), page.get_by_role("button", name="mends itself")
    await fault.click()
    card = page.locator("article", has_text="tune-1").first
    await expect(card).to_contain_text("The reboot is done", timeout=60_000)
    await expect(card).to_contain_text("parked as a hot spare", timeout=60_000)

    await fault.click()
    await expect(messages).to_contain_text("The RMA packet for tune-1", timeout=60_000)
    await page.get_by_role("button", name="The patrol finds").click()
    await expect(messages).to_contain_text("GPU 3 burns at", timeout=60_000)


async def test_demo_has_a_plain_approver_a_failing_check_and_a_memory(page):
    messages, person = page.locator("#messages"), page.get_by_label("Act as")
    await person.select_option(label="an approver who is no admin")
    await page.reload()
    await expect(person).to_have_value("U0OPERATOR")

    await page.get_by_role("button", name="A node that fails its checks").click()
    await messages.get_by_role("button", name="Cordon only").click()
    await expect(page.locator("#fleet .cordoned")).to_contain_text("gpu-012")
    await messages.get_by_role("button", name="Return").click()
    await expect(messages).to_contain_text("the check nvlink failed", timeout=30_000)

    await page.get_by_role("button", name="GPU falls off the bus").click()
    await page.locator("article", has_text="gpu-005").get_by_role("button", name="Approve").click()
    await person.select_option(label="a job's owner")
    await expect(messages).to_contain_text("runs again", timeout=30_000)
    await expect(page.locator("#direct-count")).to_have_text("2")
    await page.get_by_role("button", name="Direct messages").click()
    await expect(page.locator("#direct-count")).to_be_empty()
