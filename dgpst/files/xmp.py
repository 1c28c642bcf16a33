"""The XMP packet of a result."""

import re
from xml.dom import minidom
from xml.sax.saxutils import escape

_OUTDATED = ("tiff:Orientation", "xmp:Thumbnails", "photoshop:ICCProfile", "photoshop:DocumentAncestors", "crs:")
"""A raw editor would apply its `crs` settings a second time."""
_OF_OTHER_FRAMES = ("GCamera:", "Container:", "hdrgm:")
_PLACES = ("gps", "location", "city", "state", "country", "latitude", "longitude")
_RDF = 'xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#"'
_EMPTY = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF {_RDF}/></x:xmpmeta>'.encode()
_NAMESPACES = f'{_RDF} xmlns:dc="http://purl.org/dc/elements/1.1/" xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/"'
_LISTS = {"dc:creator": "Seq", "dc:subject": "Bag", "dc:rights": "Alt", "dc:title": "Alt", "dc:description": "Alt"}


def kept_xmp(packet: bytes | None, older: dict[str, list[str]]) -> dict[bool, bytes]:
    """By whether it has the location. `older` fills in the properties that the packet lacks."""
    if not packet and not older:
        return {}
    packet = packet[: packet.rfind(b">") + 1].lstrip() if packet else _EMPTY
    missing = "".join(_property(name, values) for name, values in older.items() if name.encode() not in packet)
    return {located: _rewritten(packet, missing, located) for located in (False, True)}


def _property(name: str, values: list[str]) -> str:
    values = [escape(re.sub(r"[\0-\x08\x0b\x0c\x0e-\x1f]", "", value)) for value in values]
    if kind := _LISTS.get(name):
        language = ' xml:lang="x-default"' if kind == "Alt" else ""
        text = f"<rdf:{kind}>{''.join(f'<rdf:li{language}>{value}</rdf:li>' for value in values)}</rdf:{kind}>"
    else:
        text = re.sub(r"^(\d{4})(\d\d)(\d\d)$", r"\1-\2-\3", values[0]) if "Date" in name else values[0]
    return f"<{name}>{text}</{name}>"


def _rewritten(packet: bytes, added: str, located: bool) -> bytes:
    def goes(name: str) -> bool:
        place = name.partition(":")[2].lower().removeprefix("sub").startswith(_PLACES)
        outdated = name.startswith(_OUTDATED + _OF_OTHER_FRAMES)
        return not name.startswith("xmlns") and (outdated or (place and not located))

    document = minidom.parseString(packet)
    for element in document.getElementsByTagName("*"):
        if goes(element.tagName) and element.parentNode:
            element.parentNode.removeChild(element)
        for name in filter(goes, list(element.attributes.keys())):
            element.removeAttribute(name)
        if added and element.localName == "RDF":
            description = minidom.parseString(f'<rdf:Description rdf:about="" {_NAMESPACES}>{added}</rdf:Description>')
            element.appendChild(description.getElementsByTagName("rdf:Description")[0])
    return "".join(child.toxml() for child in document.childNodes).encode()
