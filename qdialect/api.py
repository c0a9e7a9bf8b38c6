from qdialect import text


def parse(t):
    return text.parse(text.language_context(), t, "<text>")
