from rldeck.cli import app

app(prog_name="rldeck")
