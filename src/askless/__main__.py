from askless.cli.main import run

run()
