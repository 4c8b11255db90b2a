"""/permissions."""

from keepwarm.agent.views import RuleInForce
from keepwarm.errors import KeepwarmError, nearest
from keepwarm.permissions.policy import Effect
from keepwarm.ui.chat import Chat
from keepwarm.ui.menu import MenuItem
from keepwarm.ui.rows import plain, table

# In the order in which they win, each with its colour.
_EFFECTS: dict[Effect, str] = {"deny": "red", "ask": "yellow", "allow": "green"}
_USAGE = "/permissions allow, ask or deny RULE adds a rule, as in deny read(data/**). /permissions remove picks one."


async def permissions(chat: Chat, given: str) -> None:
    verb, _, text = given.partition(" ")
    if not verb:
        _show(chat)
    elif verb == "remove":
        await _remove(chat, text.strip())
    elif verb in _EFFECTS and text.strip():
        chat.agent.add_rule(verb, text.strip())
        chat.screen.say(f"Saved for this project: {verb} {text.strip()}", "dim")
        if text.strip() == "WebSearch" and chat.agent.settings.web.search:
            chat.screen.say("The provider runs web searches itself, so this holds from the next session on.", "dim")
    else:
        raise KeepwarmError(_USAGE)


def _show(chat: Chat) -> None:
    rows = []
    for rule in _rules(chat):
        effect = plain(rule.effect, _EFFECTS[rule.effect])
        rows.append((effect, rule.text, plain(_origin(rule), "dim")))
    if rows:
        chat.screen.gap()
        chat.screen.print(table(["", "rule", "from"], rows))
    summary = "Deny wins over ask, and ask over allow." if rows else "There are no rules."
    chat.screen.say(f"The mode is {chat.agent.mode}. {summary}\n{_USAGE}", "dim")


async def _remove(chat: Chat, text: str) -> None:
    rules = _rules(chat)
    matching = [rule for rule in rules if text in ("", rule.text, f"{rule.effect} {rule.text}")]
    if not matching:
        hint = nearest(text, [rule.text for rule in rules])
        raise KeepwarmError(f"There is no such rule.{hint} /permissions lists them.")
    picked: int | None = 0
    if not text or len({rule.effect for rule in matching}) > 1:
        items = [MenuItem(f"{rule.effect} {rule.text}", _origin(rule)) for rule in matching]
        picked = await chat.screen.pick("Remove which rule?", items)
    if picked is None:
        return
    rule = matching[picked]
    chat.agent.remove_rule(rule)
    if rule.saved:
        chat.screen.say(f"Removed: {rule.effect} {rule.text}", "dim")
    else:
        chat.screen.say(f"Lifted for this session: {rule.effect} {rule.text}. It is still in {_origin(rule)}.", "dim")


def _rules(chat: Chat) -> list[RuleInForce]:
    order = list(_EFFECTS)
    return sorted(chat.agent.rules(), key=lambda rule: order.index(rule.effect))


def _origin(rule: RuleInForce) -> str:
    return "saved for this project" if rule.saved else rule.source or "your settings or flags"
