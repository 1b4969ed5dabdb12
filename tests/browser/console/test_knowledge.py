"""The Knowledge page."""

from playwright.sync_api import expect

from tests.browser.console.conftest import NARROW
from tests.browser.console.test_chat import button
from tests.browser.console.test_improving import check_looks, link
from tests.support.knowledge import ARTICLES

HOSTILE = '<img src="http://localhost:9/a.png" onerror="console.error(1)"> is a cat.'
DROP = """() => {
  const dataTransfer = new DataTransfer();
  dataTransfer.items.add(new File(["Dropped here."], "dropped.md"));
  document.body.dispatchEvent(new DragEvent("drop", { dataTransfer, bubbles: true }));
}"""


def test_a_base_is_made_filled_searched_read_renamed_and_deleted_on_a_phone(tenant, visit):
    documents = ARTICLES | {"<b>cat.md": HOSTILE, "empty.md": "", "logo.png": "PNG"}
    uploads = [
        {"name": name, "mimeType": "text/plain", "buffer": text.encode()}
        for name, text in documents.items()
    ]
    looks = {"viewport": NARROW, "color_scheme": "dark"}
    page = visit(tenant, "#/knowledge", tenant.secret, expected=["400", "404"], **looks)
    rows, passages = page.locator("tbody tr"), page.locator(".passages li")

    button(page, "New knowledge base").click()
    page.get_by_label("Name").fill("help")
    page.keyboard.press("Enter")
    expect(page.get_by_text("No files yet")).to_be_visible()
    base = page.url
    page.locator("input[type=file]").set_input_files(uploads)
    expect(rows.filter(has_text="ready")).to_have_count(4)
    expect(page.get_by_role("alert")).to_have_text("empty.md: is empty.")
    page.evaluate(DROP)
    expect(rows.filter(has_text="ready")).to_have_count(5)
    check_looks(page)
    page.get_by_label("Status").select_option("failed")
    expect(rows).to_contain_text(["logo.pngIt is no document"])
    expect(rows).to_have_count(1)

    link(page, "Search").press("Enter")
    page.get_by_label("Search the knowledge base").fill("Can I give footwear back?")
    page.keyboard.press("Enter")
    expect(passages.get_by_text(HOSTILE)).to_be_visible()
    passages.first.get_by_role("link").press("Enter")
    expect(page.locator(".file-text")).to_contain_text("# Returns")
    page.go_back()
    expect(passages.first).to_contain_text("returns.md Returns > Shoes")
    check_looks(page)

    link(page, "Files").click()
    expect(page.get_by_label("Status")).to_have_value("failed")
    page.get_by_label("Status").select_option("")
    button(page, "Remove returns.md").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(rows).to_have_count(5)
    button(page, "Rename").click()
    page.get_by_label("Name", exact=True).fill("guides")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_have_text("guides")
    link(page, "Knowledge").click()
    expect(rows).to_contain_text(["guides1 could not be read"])
    link(page, "guides").click()
    button(page, "Delete").click()
    page.get_by_role("dialog").get_by_role("button", name="Delete").click()
    expect(page.get_by_text("No knowledge bases yet")).to_be_visible()
    page.goto(base)
    expect(page.get_by_text("There is no such knowledge base")).to_be_visible()
