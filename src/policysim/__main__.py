from policysim.cli import app

app(prog_name="policysim")
