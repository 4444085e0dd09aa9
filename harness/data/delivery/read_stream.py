"""Prints what PyPI's canal-python reads from the port given, up to the first DELETE's commit."""

import importlib
import sys
import time


def main() -> None:
    # The package has no type annotations.
    entries = importlib.import_module("canal.protocol.EntryProtocol_pb2")
    client = importlib.import_module("canal.client").Client()
    client.connect(host="127.0.0.1", port=int(sys.argv[1]))
    client.check_valid(username=b"", password=b"")
    client.subscribe(client_id=b"1001", destination=b"example", filter=b"d\\.t")
    has_deleted = False
    while True:
        for entry in client.get(100)["entries"]:
            if entry.entryType != entries.ROWDATA:
                print(entries.EntryType.Name(entry.entryType))
                if has_deleted:
                    return
                continue
            change = entries.RowChange.FromString(entry.storeValue)
            has_deleted = change.eventType == entries.DELETE
            kind = entries.EventType.Name(change.eventType)
            if change.isDdl:
                print(kind, change.sql)
            for row in change.rowDatas:
                before = {column.name: column.value for column in row.beforeColumns}
                after = {column.name: column.value for column in row.afterColumns}
                print(kind, entry.header.tableName, before, after)
        time.sleep(0.01)


main()
