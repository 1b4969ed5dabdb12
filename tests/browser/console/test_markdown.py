"""Markdown, as Chromium shows it."""

# ruff: noqa: RUF001

import html
import random

import pytest
from playwright.sync_api import expect

from tests.browser.console.conftest import NARROW, serious_findings
from tests.browser.console.test_chat import answers, button, send

MEANINGS = {
    "a *b* **c** ***d*** ~~e~~ `*f*`": (
        "<p>a <em>b</em> <strong>c</strong> <em><strong>d</strong></em> <del>e</del> "
        "<code>*f*</code></p>"
    ),
    "**a *b*** ***c* d**": "<p><strong>a <em>b</em></strong> <strong><em>c</em> d</strong></p>",
    r"snake_case_name, 2 * 3 * 4, \*x\* **open": "<p>snake_case_name, 2 * 3 * 4, *x* **open</p>",
    "# One\nTwo\n---\na\nb &lt;&#33;\n\n***": "<h2>One</h2><h3>Two</h3><p>a<br>b &lt;!</p><hr>",
    "__bold__, __two words__. foo*bar* *foo*bar _*a*_": (
        "<p><strong>bold</strong>, <strong>two words</strong>. foo<em>bar</em> <em>foo</em>bar "
        "<em><em>a</em></em></p>"
    ),
    "> a\n> - b": "<blockquote><p>a</p><ul><li><p>b</p></li></ul></blockquote>",
    "3. a\n   - b\n\n4. c": (
        '<ol start="3"><li><p>a</p><ul><li><p>b</p></li></ul></li><li><p>c</p></li></ol>'
    ),
    "a | b\n--|--:\n`x\\|y` | 2": (
        '<div tabindex="0" class="table"><table>'
        '<thead><tr><th>a</th><th class="numeric">b</th></tr></thead>'
        '<tbody><tr><td><code>x|y</code></td><td class="numeric">2</td></tr></tbody>'
        "</table></div>"
    ),
    '[a](https://a.example/x_(y) "t") (https://b.example/z). [c]': (
        '<p><a href="https://a.example/x_(y)" title="t">a</a> '
        '(<a href="https://b.example/z">https://b.example/z</a>). [c]</p>'
    ),
    "[a][r] ![b](https://a.example/p)\n\n[r]: mailto:a@b.example": (
        '<p><a href="mailto:a@b.example">a</a> <a href="https://a.example/p">Image: b</a></p>'
    ),
}
KEPT = (
    *(r"C:\Users\_me\*.txt", r"C:\Program Files\_a_\.b\*", r"\\host\share\_a", r"..\_a\#b"),
    *(r"%APPDATA%\.cache\[1]", r"^\d+\.\d+$", "__init__.py", "if __name__ == '__main__':"),
    *(
        "a/__tests__/_b_.js",
        "self._a and b_",
        "*.py, *.js and test_*.py",
        "src/**/*.ts or lib/**/*",
    ),
    *("**/node_modules/** and **/dist/**", "a/*/b/*/c", "*.min.*", "f(*args, **kwargs)"),
    *("2*3*4 and a*b*c", "x**2 + y**2", "(a+b)*(c+d)*e", "$5 and $10", "$5-$10, US$5 or 10$"),
    *("$HOME/$USER:${a}${b}", "Price ($) and tax ($)", "价格$5，折扣后3$", "from $5 to about 9$"),
    *('$(pwd)/$(date) "$@" "$#"', "$5 (was 6$)"),
    *("__about__.py or a.__b__ or __c__()", "__snapshots__/a and b/__c__", "price*count*tax"),
    *("COUNT(*) and COUNT(*)", "a[*].b[*].c", "(.*)-(.*)", ".*a.*", "α*β*γ", "3米*4米*5米"),
    *("4111-****-****-1111", "***-**-1234 or ***-**-5678", "__setstate__, __rmul__, __DEV__"),
    *("Use the <br> tag", "длина*ширина*высота"),
    *("<b>a</b> List<T> <xs:element>", "[Note]: important", "main.py and README.md", "~5 to ~9"),
)
# What each text has, as `{selector: [the text of each match]}`.
PARTS = {
    r"\(a_1 + b_1\), $a*b*c$, $ x^2 $, the $n$th": {
        "math": ["a1+b1", "a∗b∗c", "x2", "n"],
        "em": [],
    },
    "So:\n$$\na\n- b\n=\nc\n$$\n- \\[\n  x\n  \\]\n\n$$y$$ and \\[z\\]\n\n```math\nw\n```": {
        "math[display=block]": ["a−b=c", "x", "y", "z", "w"]
    },
    "$$\na\n\n+ b\n$$\n\nSo $$\nc\n$$\n\nwords\n\n\\[\n\nd\n\n\\]\n\n$$\ne\n$$": {
        "math": ["a+b", "c", "d", "e"]
    },
    r"$5 buys $x$ apples \[1\] `$y$`": {"math": ["x"], "p": ["$5 buys x apples [1] $y$"]},
    r"$\nosuch{a}$ $\href{https://a.example}{b}$ $\pmb{c}\ref{d}$": {
        ".maths:not(:has(math))": [r"$\nosuch{a}$", r"$\href{https://a.example}{b}$"],
        "[href], [id]": [],
    },
    "见https://a.example/b?c=1，然后https://b.example/c的说明（www.c.example/d）。": {
        "a": ["https://a.example/b?c=1", "https://b.example/c", "www.c.example/d"]
    },
    "**https://a.example/_b_/c**, a@b.example.": {"a": ["https://a.example/_b_/c", "a@b.example"]},
    "**注意：**这是**「重点」**和*（斜体）*的~~旧。~~文，**「甲」**、**乙**": {
        "strong": ["注意：", "「重点」", "「甲」", "乙"],
        "em": ["（斜体）"],
        "del": ["旧。"],
    },
    r"**__init__.py** **C:\a\_b** **src/** **/v1/runs** **a**/**b** **use src/**/*.py** __A b__": {
        "strong": [
            "__init__.py",
            r"C:\a\_b",
            "src/",
            "/v1/runs",
            "a",
            "b",
            "use src/**/*.py",
            "A b",
        ]
    },
    "**a*b*c** _see __init__ here_": {"strong": ["a*b*c"], "em": ["see __init__ here"]},
    "| Cost ($) | `a|b` | Tax ($) |\n|-|-|-|\n| $|x|$ | `c || d`<br>e | $5 |": {
        "th": ["Cost ($)", "a|b", "Tax ($)"],
        "td": ["|x|", "c || de", "$5"],
    },
    "> a | b\n> -|-\n> | 1 | 2 | *3* | 4 \\| 5 |\n> | $$ | $$ |\n> |$|$|\n> | b | c |  |": {
        "td": ["1", "2 | 3 | 4 | 5", "$$", "$$", "$", "$", "b", "c"]
    },
    "*see COUNT(*) here* (*a*) https://a.example/bดูที่นี่ https://a.example/wiki/東京。次": {
        "em": ["see COUNT(*) here", "a"],
        "a": ["https://a.example/b", "https://a.example/wiki/東京"],
    },
    "```py\ndef f():  # <b>\n    return 'a'\n```\n```nosuch\ndef\n```": {
        ".hljs-keyword": ["def", "return"],
        "pre": ["def f():  # <b>\n    return 'a'", "def"],
    },
}
WHILE_GROWING = {
    "a **b *c* ~~d~": "a b c d",
    "a \\(b_1 * c_": "a \\(b_1 * c",
    "a **bo": "a bo",
    "a `co": "a co",
    "see [this](https://a.exa": "see this",
    "a\n\n##": "a",
    "a\n\n| x | y |\n|--": "a",
}
HOSTILE = """<script>window.ran = 1</script> <img src="{0}/a" onerror="window.ran = 1">

[a](javascript:window.ran=1) [b](JaVa&#115;cript:window.ran=1) [c](data:text/html,x) [d](/v1/keys)
[e](<\tjavascript:window.ran=1>) <javascript:window.ran=1> <svg onload="window.ran=1">

![secret]({0}/b) <iframe src="{0}/c"></iframe> <style>@import "{0}/d";</style>

- [x] done

```"><script>
</code><b>code</b>
```"""
PIECES = (
    *("\n", "\n", "\n\n", "\r\n", " ", "  ", "    ", "\t", "word", "é", "\\", "&#0;", "<b>", "|"),
    *("*", "**", "***", "_", "~~", "`", "```", "~~~", "# ", "> ", "- ", "1. ", "- [x] ", "---"),
    *("===", "|a|b|\n", "|-|-|", "[", "![", "]", "](", ")", "https://a.example/", "javascript:x"),
    *("$", "$$", "$x$", "\\(", "\\)", "\\[", "\\]", "\n```js\nif (1) 'a'", "[r]", "中。", "C:\\"),
    "\n\n[r]: https://a.example\n",
    *("\n- a" * 4, "\n2. a" * 4, "\n  - a" * 2, "\n|a|b|\n|-|-|" * 3),
)
ALLOWED = {
    *("p", "br", "hr", "em", "strong", "del", "code", "pre", "a", "span", "div", "blockquote"),
    *("h2", "h3", "h4", "h5", "h6", "ul", "ol", "li", "input", "button", "svg", "path"),
    *("table", "thead", "tbody", "tr", "th", "td", "math"),
}


LOAD = """async () => {
  const { Markdown } = await import("/console/lib/markdown/index.js");
  const { enhance } = await import("/console/lib/markdown/patch.js");
  // Jobs are done in order, so this one is the last.
  const enhanced = () => new Promise((done) => enhance({}, Promise.resolve(true), done));
  Object.assign(window, { Markdown, enhanced });
  document.body.append(new Markdown().finish("$a$\\n```js\\nif\\n```").element);
}"""


@pytest.fixture(scope="module")
def drawn(cortex, browser):
    """Calls a JavaScript function with the class `Markdown` and an argument."""
    page, errors = browser.new_page(), []
    page.goto(cortex.url)
    page.evaluate(LOAD)
    expect(page.locator("math, .hljs-keyword")).to_have_count(2)
    page.on("console", lambda line: line.type == "error" and errors.append(line.text))
    page.on("pageerror", errors.append)
    yield lambda code, given: page.evaluate(f"(given) => ({code})(Markdown, given)", given)
    assert errors == []


def test_paths_globs_names_sums_and_money_keep_every_character(drawn):
    shown = """(Markdown, texts) => texts.map((text) =>
      new Markdown().finish(text).element.innerHTML)"""

    assert drawn(shown, KEPT) == [f"<p>{html.escape(text, quote=False)}</p>" for text in KEPT]


def test_maths_addresses_emphasis_cells_and_code_are_found_where_a_reader_sees_them(drawn):
    parts = """async (Markdown, cases) => {
      const elements = cases.map(([text]) => new Markdown().finish(text).element);
      await enhanced();
      const textsOf = (n, selector) =>
        [...elements[n].querySelectorAll(selector)].map((found) => found.textContent);
      return cases.map(([, wanted], n) =>
        Object.fromEntries(Object.keys(wanted).map((one) => [one, textsOf(n, one)])));
    }"""

    assert drawn(parts, [*PARTS.items()]) == [*PARTS.values()]


def test_it_means_what_it_does_elsewhere_and_shows_no_marks_while_it_grows(drawn):
    whole = """(Markdown, texts) => texts.map((text) =>
      new Markdown().finish(text).element.innerHTML.replace(/ (target|rel)="[^"]*"/g, ""))"""
    growing = """(Markdown, texts) => texts.map((text) => {
      const markdown = new Markdown();
      markdown.append(text);
      return markdown.element.textContent;
    })"""

    assert drawn(whole, [*MEANINGS]) == [*MEANINGS.values()]
    assert drawn(growing, [*WHILE_GROWING]) == [*WHILE_GROWING.values()]


def test_any_text_ends_the_same_however_it_is_cut_and_makes_only_harmless_elements(drawn):
    chance, cases = random.Random(13), []
    for _ in range(250):
        text = "".join(chance.choices(PIECES, k=chance.randint(1, 60)))
        size = chance.randint(1, 7)
        cases.append([text[start : start + size] for start in range(0, len(text), size)])
    check = """async (Markdown, cases) => {
      const [differing, tags, schemes] = [[], new Set(), new Set()];
      for (const pieces of cases) {
        const [streamed, whole] = [new Markdown(), new Markdown().finish(pieces.join(""))];
        for (const piece of pieces) await streamed.append(piece);
        streamed.finish();
        await enhanced();
        if (!streamed.element.isEqualNode(whole.element)) differing.push(pieces);
        for (const { localName } of whole.element.querySelectorAll(":not(math *)"))
          tags.add(localName);
        for (const link of whole.element.querySelectorAll("a")) schemes.add(link.protocol);
      }
      return [differing, [...tags], [...schemes]];
    }"""

    differing, tags, schemes = drawn(check, cases)

    assert (differing[:3], set(tags) - ALLOWED, schemes) == ([], set(), ["https:"])
    assert {"table", "li", "pre", "strong", "math"} <= set(tags)


def test_an_answer_runs_in_the_direction_of_its_first_letter(drawn):
    directions = "(Markdown, texts) => texts.map((text) => new Markdown().finish(text).element.dir)"

    assert drawn(directions, ["1. **שלום** a", "# مرحبا", "a שלום"]) == ["rtl", "rtl", "ltr"]


def test_growing_text_leaves_alone_what_is_drawn(drawn):
    changes = """(Markdown, text) => {
      const [markdown, observer] = [new Markdown(), new MutationObserver(() => {})];
      markdown.append(text);
      observer.observe(markdown.element, { childList: true, characterData: true, subtree: true });
      markdown.append(" more");
      return [...new Set(observer.takeRecords().map((record) => record.target.textContent))];
    }"""

    assert drawn(changes, "Some **text**.\n\n" * 50 + "- item\n" * 50 + "- last") == ["last more"]


def test_a_selection_and_a_scroll_last_until_the_answer_has_ended(drawn):
    kept = """async (Markdown, [start, rest]) => {
      const markdown = new Markdown();
      document.body.append(markdown.element);
      markdown.append(start);
      await enhanced();
      const [words, pre] = ["p", "pre"].map((tag) => markdown.element.querySelector(tag));
      getSelection().setBaseAndExtent(words.firstChild, 5, pre.querySelector("span span"), 1);
      pre.scrollLeft = 40;
      for (const piece of rest) await markdown.append(piece);
      markdown.finish();
      await enhanced();
      return [getSelection().getRangeAt(0).toString(), pre.scrollLeft];
    }"""
    start = f"Some words\n\n```js\nconst a = '{'a' * 400}';\nlet"

    assert drawn(kept, [start, " b = 2;\n```\n\nMore **words**.\n\n$x$"]) == ["wordsjsconst", 40]


def test_text_that_is_made_to_nest_or_to_hang_stays_shallow_and_loses_nothing(drawn):
    marks = (
        "> ",
        "- ",
        "[",
        "*a ",
        "**a *b ",
        "![a](",
        "`a``",
        "|",
        "~~a ",
        "<http:",
        "\\(",
        "$a ",
    )
    texts = [mark * 2000 + "END" + " a*" * 2000 for mark in marks]
    formulas = (
        r"\cancelto{a}{" * 30 + "x" + "}" * 30,
        r"\begin{alignat}{9999999999}a\end{alignat}",
        r"\def\a#1{#1#1}" + r"\a{" * 40 + "}" * 40,
        r"\sqrt{" * 500 + "}" * 500,
    )
    texts += [f"$${tex}$$ END" for tex in formulas]
    texts += [f"```cpp\n{'A' * 100_000} END", "a" * 199_000 + "\n\n" + "- a\n" * 500_000 + "END"]
    texts += [piece * 20_000 + "END" for piece in ("$a$ ", "a@b.co ")]
    measures = """async (Markdown, texts) => {
      const depth = (node) => 1 + [...node.children].reduce((d, c) => Math.max(d, depth(c)), 0);
      const elements = texts.map((text) => new Markdown().finish(text).element);
      await enhanced();
      return elements.map((one) =>
        [depth(one), one.querySelectorAll("*").length, one.textContent.includes("END")]);
    }"""

    streamed = """(Markdown, text) => {
      const markdown = new Markdown();
      for (const piece of [text, text, "END"]) markdown.append(piece);
      return [markdown.element.querySelectorAll("li").length, markdown.element.textContent.length];
    }"""

    depths, sizes, are_whole = zip(*drawn(measures, texts), strict=True)
    items, characters = drawn(streamed, "- a\n" * 10_000)

    assert (items, characters) == (7499, 7499 + (20_000 - 7499) * len("- a\n"))
    assert (12 < max(depths) < 64, max(sizes) < 5000, all(are_whole)) == (True, True, True)


def test_maths_and_colours_load_when_first_needed_and_fit_a_phone(cortex, provider, visit):
    code = "```python\n@cache\ndef f(a: int = 1):  # Why.\n    return len('a')\n```"
    names = r"C:\Users\_me\*.txt and __init__.py"
    rich = provider.script(
        f"{names}\n{code}\n\n$$\\mathscr{{L}} = \\frac{{{'a + ' * 60} b}}{{2}}$$"
    )
    page = visit(cortex, viewport=NARROW)
    loaded = """performance.getEntriesByType("resource").filter(({ name }) =>
      /temml|highlight/.test(name)).length"""

    send(page, provider.script("Only **words**.").prompt)
    expect(page.get_by_role("link", name="View run")).to_be_visible()
    assert page.evaluate(loaded) == 0
    page.goto("/#/chat")
    send(page, rich.prompt)

    expect(answers(page).locator("p").first).to_have_text(names)
    expect(answers(page).locator("mfrac")).to_be_visible()
    keyword = answers(page).get_by_text("def", exact=True)
    for scheme, colour in (("light", "rgb(139, 47, 184)"), ("dark", "rgb(210, 162, 247)")):
        page.emulate_media(color_scheme=scheme)
        expect(keyword).to_have_css("color", colour)
        assert serious_findings(page) == []
    assert answers(page).evaluate("(answer) => answer.scrollWidth") < NARROW["width"]


def test_a_hostile_answer_stays_text(cortex, provider, visit):
    script = provider.script(HOSTILE.format(provider.url))
    page = visit(cortex, permissions=["clipboard-read", "clipboard-write"])

    send(page, f"<img src=x onerror='window.ran=1'> {script.prompt}")
    expect(page.get_by_role("link", name="View run")).to_be_visible()
    button(page, "Copy code").click()

    expect(answers(page)).to_contain_text("<script>window.ran = 1</script>")
    expect(page.get_by_role("link", name="Image: secret")).to_have_attribute("target", "_blank")
    expect(page.locator("main").locator("img, script, iframe, style, b")).to_have_count(0)
    links = answers(page).locator("a").evaluate_all("(links) => links.map((link) => link.href)")
    assert all(link.startswith(provider.url) for link in links)
    assert page.evaluate("navigator.clipboard.readText()") == "</code><b>code</b>"
    assert (page.evaluate("window.ran"), serious_findings(page)) == (None, [])
