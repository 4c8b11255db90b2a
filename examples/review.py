"""Two turns from a plain script. Run it in a project, with a provider's key in the environment."""

from keepwarm import Blocking, Session

with Blocking(Session(settings={"mode": "readonly"})) as session:
    for question in "What does this project do?", "Where would a new contributor start?":
        result = session.send(question)
        print(result.text)
        print(f"[{result.usage.read} of {result.usage.prompt} prompt tokens came from the cache]")
    print(f"Go on with: keepwarm --resume {session.id}")
