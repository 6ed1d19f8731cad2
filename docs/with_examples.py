"""A MkDocs hook that takes examples/ into the site, so that the pages' links to it hold there too."""

from pathlib import Path

from mkdocs.structure.files import File


def on_files(files, config):
    for path in Path(config.config_file_path).with_name("examples").glob("*.*"):
        files.append(File.generated(config, f"examples/{path.name}", abs_src_path=str(path)))
    return files


def on_page_markdown(markdown, **_):
    return markdown.replace("](../../examples/", "](../examples/")
