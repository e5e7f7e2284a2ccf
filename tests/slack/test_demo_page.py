"""The demo's page in a real browser, in front of a small Bolt app."""

import asyncio
import re
from types import SimpleNamespace

import aiohttp
import pytest
import pytest_asyncio
from playwright.async_api import async_playwright, expect
from slack_bolt.adapter.socket_mode.async_handler import AsyncSocketModeHandler
from slack_bolt.async_app import AsyncApp
from slack_sdk.web.async_client import AsyncWebClient

from integrations.simulated.page import add_page
from integrations.simulated.slack import SlackServer, Workspace
from tests.labs.peers import require
from tests.slack.test_slack_stand_in import (
    ANA,
    BEN,
    FORM,
    actions,
    button,
    chart,
    confirm,
    home,
    option,
    plain,
    section,
)

# One loop for the module, so that one browser serves all its tests.
pytestmark = pytest.mark.asyncio(loop_scope="module")

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]
CARD = [
    {"type": "header", "text": plain("🔴 Drain gpu01?")},
    section(f"*GPU 3* on `gpu01` is _failing_, <@{BEN}>.\n&gt; Xid 63\n```row remap pending```"),
    {
        "type": "section",
        "fields": [plain("Job 8812"), plain("256 GPUs")],
        "accessory": {
            "type": "static_select",
            "action_id": "deadline",
            "placeholder": plain("Deadline"),
            "options": [option("Tonight")],
        },
    },
    {"type": "divider"},
    {"type": "context", "elements": [section("Since <!date^1800014400^{date_num}|then>")["text"]]},
    actions(
        button("Approve", action_id="approve", value="yes", style="primary"),
        button("Force", action_id="force", value="forced", style="danger", confirm=confirm("Sure")),
        {"type": "overflow", "action_id": "more", "options": [option("Let the jobs finish first")]},
    ),
]


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    chromium = require("chromium", install="apt-get install chromium")
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=chromium, args=QUIET)
        yield browser
        await browser.close()


def listen(app):
    @app.command("/drain")
    async def _(ack, command, client):
        if not command["text"]:
            await client.views_open(trigger_id=command["trigger_id"], view=FORM)
        await ack(command["text"] and f"You said {command['text']}")

    @app.event("app_home_opened")
    async def _(event, client):
        view = home(section(f"Hello <@{event['user']}>"), actions(button(action_id="home")))
        await client.views_publish(user_id=event["user"], view=view)

    @app.action("home")
    async def _(ack, body, client):
        await client.views_publish(user_id=body["user"]["id"], view=home(section("Done")))
        await ack()

    @app.action("whisper")
    async def _(ack, respond):
        await respond("Noted", replace_original=False)
        await ack()

    @app.action(re.compile("."))
    async def _(ack, action, body, say):
        value = action.get("selected_option", action)["value"]
        await say(f"<@{body['user']['id']}>: {value}", thread_ts=body["message"]["ts"])
        await ack()

    @app.options("nodes")
    async def _(ack, payload):
        await ack(options=[option(f"{payload['value']}{number}") for number in (1, 2)])

    @app.view("form")
    async def _(ack, view, client):
        values = {key: value[key] for key, value in view["state"]["values"].items()}
        if values["reason"]["value"] == "?":
            return await ack(response_action="errors", errors={"reason": "Say more."})
        nodes = ",".join(each["value"] for each in values["nodes"]["selected_options"])
        await client.chat_postMessage(channel=ANA, text=f"{nodes}: {values['reason']['value']}")
        return await ack()


@pytest_asyncio.fixture(loop_scope="module")
async def demo():
    slack = Workspace()
    slack.names |= {ANA: "ana", BEN: "ben"}
    server = SlackServer(slack)
    fleet = [{"cluster": "train", "node": "gpu01", "state": "busy", "detail": "llama-70b"}]

    async def post(**args):
        return (await client.chat_postMessage(**{"channel": slack.channel, "text": "."} | args))[
            "ts"
        ]

    async def fault():
        fleet[0]["state"] = "draining"
        await post(blocks=CARD)

    add_page(server, {ANA: "Ana", BEN: "Ben"}, {"Break a GPU": fault}, lambda: fleet)
    await server.start()
    client = AsyncWebClient(slack.bot_token, base_url=server.api_url)
    app = AsyncApp(client=client)
    listen(app)
    handler = AsyncSocketModeHandler(app, slack.app_token)
    await handler.connect_async()
    await server.connected()
    yield SimpleNamespace(slack=slack, server=server, client=client, post=post)
    await handler.close_async()
    await server.stop()


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser, demo):
    page = await browser.new_page(timezone_id="UTC")
    errors, requests = [], []
    page.on("pageerror", lambda error: errors.append(error))
    page.on("console", lambda line: "Content Security" in line.text and errors.append(line.text))
    page.on("request", lambda request: requests.append(request.url))
    await page.goto(demo.server.url)
    await expect(page.get_by_text("All quiet")).to_be_visible()
    yield page
    await page.close()
    assert errors == demo.slack.rejected == []
    assert all(url.startswith(f"{demo.server.url}/") for url in requests)


def named(page, label):
    return page.get_by_role("button", name=label, exact=True)


async def command(page, text):
    await page.get_by_label("Command").fill(text)
    await page.keyboard.press("Enter")


async def test_a_fault_draws_a_card_whose_controls_work(page):
    await expect(page.get_by_text("This is a simulation.")).to_be_visible()
    await named(page, "Break a GPU").click()
    await expect(page.locator("#fleet .draining")).to_contain_text("gpu01")
    drawn = {
        "h3": "🔴 Drain gpu01?",
        ".text b": "GPU 3",
        "code": "gpu01",
        "i": "failing",
        ".mention": "@ben",
        "blockquote": "Xid 63",
        "pre": "row remap pending",
        ".context": "Since 2027-01-15",
    }
    for selector, text in drawn.items():
        await expect(page.locator(f"article {selector}")).to_have_text(text)

    replies = page.locator(".thread .text")
    await named(page, "Approve").click()
    await expect(replies).to_have_count(1)
    await page.get_by_label("Act as").select_option(BEN)
    await page.get_by_text("Deadline").click()
    await named(page, "Tonight").click()
    await expect(replies).to_have_text(["@ana: yes", "@ben: tonight"])


async def test_a_button_with_a_dialog_acts_only_once_confirmed(page, demo):
    await demo.post(blocks=CARD)
    for label in ["Force", "N", "Approve"]:
        await named(page, label).click()
    await expect(page.locator(".thread .text")).to_have_text(["@ana: yes"])
    for label in ["Force", "Y"]:
        await named(page, label).click()
    await expect(page.locator(".thread .text")).to_have_text(["@ana: yes", "@ana: forced"])


async def test_a_private_reply_is_hidden_from_the_next_person(page):
    await command(page, "/drain status")
    await expect(page.locator("article")).to_contain_text("Only visible to youYou said status")
    await page.get_by_label("Act as").select_option(BEN)
    await expect(page.locator("article")).to_have_count(0)


async def test_a_broadcast_reply_shows_in_the_thread_and_the_channel(page, demo):
    await demo.post(text="Blocked", thread_ts=await demo.post(), reply_broadcast=True)
    await expect(page.locator(".thread .text")).to_have_text("Blocked")
    await expect(page.locator("article").last).to_contain_text("Replied to a threadBlocked")


async def test_a_form_searches_shows_errors_and_keeps_its_text_through_an_update(page, demo):
    await command(page, "/drain")
    form = page.get_by_role("dialog")
    await named(form, "Send").click()
    await expect(form.get_by_text("required field")).to_have_count(2)
    await form.get_by_label("nodes").fill("gpu")
    await named(form, "gpu2").click()
    await form.get_by_label("reason").fill("?")
    await named(form, "Send").click()
    await expect(form.get_by_text("Say more.")).to_be_visible()

    await form.get_by_label("reason").fill("too hot")
    view = FORM | {"title": plain("Changed")}
    await demo.client.views_update(view_id=demo.slack.modal(ANA)["id"], view=view)
    await expect(form).to_contain_text("Changed")
    await named(form, "Send").click()
    await expect(form).to_be_hidden()
    await page.get_by_role("button", name="Direct messages").click()
    await expect(page.locator("article .text")).to_have_text("gpu2: too hot")


async def test_each_person_has_a_home_tab_whose_buttons_work(page):
    await named(page, "Home").click()
    await expect(page.locator("#home .text")).to_have_text("Hello @ana")
    await named(page, "Go").click()
    await expect(page.locator("#home .text")).to_have_text("Done")
    await page.get_by_label("Act as").select_option(BEN)
    await expect(page.locator("#home .text")).to_have_text("Hello @ben")


async def test_a_direct_message_is_seen_and_answered_only_by_its_person(page, demo):
    await demo.post(channel=BEN, blocks=[actions(button(action_id="whisper"))])
    await page.get_by_label("Act as").select_option(BEN)
    await page.get_by_role("button", name="Direct messages").click()
    await named(page, "Go").click()
    await expect(page.locator("article").last).to_contain_text("Only visible to youNoted")
    await page.get_by_label("Act as").select_option(ANA)
    await expect(page.get_by_text("No direct messages")).to_be_visible()


async def test_a_charts_bars_are_in_proportion(page, demo):
    block = chart(2)
    block["chart"]["series"][0]["data"][1]["value"] = 4
    await demo.post(blocks=[block])
    await expect(page.locator("figure .bar")).to_have_text(["1", "4"])
    short, tall = [await bar.bounding_box() for bar in await page.locator(".bar").all()]
    assert tall["height"] == pytest.approx(4 * short["height"], abs=1)


async def test_a_file_of_html_is_shown_and_served_as_plain_text(page, demo):
    markup = "<h1>GPU 3</h1>"
    await demo.client.files_upload_v2(filename="a.html", content=markup, channel=demo.slack.channel)
    await expect(page.locator(".file pre")).to_have_text(markup)
    async with page.expect_popup() as opened:
        await page.get_by_role("link", name="a.html").click()
    viewer = await opened.value
    await expect(viewer.locator("body")).to_have_text(markup)
    assert await viewer.evaluate("document.contentType") == "text/plain"


async def test_escape_closes_a_form(page, demo):
    await command(page, "/drain")
    await expect(page.get_by_role("dialog")).to_be_visible()
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("dialog")).to_be_hidden()
    assert demo.slack.modal(ANA) is None


async def test_an_edit_keeps_typed_text_and_an_open_menu(page, demo):
    ts = await demo.post(blocks=CARD)
    await page.get_by_label("Command").fill("/drain sta")
    await page.get_by_label("More options").click()
    blocks = [section("Now worse"), *CARD]
    await demo.client.chat_update(channel=demo.slack.channel, ts=ts, text=".", blocks=blocks)
    await expect(page.get_by_text("Now worse")).to_be_visible()
    await expect(named(page, "Let the jobs finish first")).to_be_visible()
    await expect(page.get_by_label("Command")).to_have_value("/drain sta")


async def test_text_is_never_taken_for_html(page, demo):
    markup = "<img src=x onerror=alert(1)>"
    links = "<javascript:alert(1)|bad> <https://example.com|good>"
    await demo.post(blocks=[section(f"{markup} {links}"), actions(button(markup))])
    await expect(page.locator("article .text")).to_have_text(f"{markup} bad good")
    await expect(page.locator("article a")).to_have_text(["good"])
    await expect(page.locator("img")).to_have_count(0)


async def test_a_card_and_its_menu_fit_a_phone(page, demo):
    await page.set_viewport_size({"width": 360, "height": 700})
    await demo.post(blocks=CARD)
    await page.get_by_label("More options").click()
    for label in ["Approve", "Let the jobs finish first", "Send"]:
        await expect(named(page, label)).to_be_in_viewport(ratio=0.99)
    assert await page.evaluate("document.documentElement.scrollWidth") == 360


async def test_the_page_says_when_a_command_went_nowhere(page, demo):
    await command(page, "hello")
    await expect(page.get_by_role("alert")).to_contain_text("Only /drain works here")
    demo.slack.deliver = lambda envelope: asyncio.sleep(0)
    await command(page, "/drain status")
    await expect(page.get_by_role("alert")).to_contain_text("did not acknowledge")
    await expect(page.get_by_label("Command")).to_have_value("/drain status")


@pytest.mark.parametrize(
    ("headers", "change", "status"),
    [
        ({"Origin": "http://other.example"}, {}, 403),
        ({"Origin": "null"}, {}, 403),
        ({"Host": "other.example"}, {}, 403),
        ({}, {"do": "dance"}, 400),
        ({}, {"user": "U0NOBODY"}, 409),
        ({}, {"text": "Break the sun"}, 409),
    ],
)
async def test_a_foreign_or_malformed_act_changes_nothing(demo, headers, change, status):
    act = {"do": "fault", "user": ANA, "text": "Break a GPU"} | change
    async with aiohttp.ClientSession() as session:
        reply = await session.post(f"{demo.server.url}/page/act", json=act, headers=headers)
        assert (reply.status, demo.slack.messages) == (status, [])


async def test_click_on_a_card_that_has_just_been_edited_is_delivered_as_it_was_seen(page, demo):
    ts = await demo.post(blocks=CARD)
    await expect(named(page, "Approve")).to_be_visible()
    edited = [actions(button("Approve", action_id="approve", value="later"))]

    async def edit_first(route):
        await demo.client.chat_update(channel=demo.slack.channel, ts=ts, text=".", blocks=edited)
        await route.continue_()

    await page.route("**/page/act", edit_first)
    await named(page, "Approve").click()
    await expect(page.locator(".thread")).to_contain_text("@ana: yes")
