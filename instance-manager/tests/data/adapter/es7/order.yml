dataSourceKey: defaultDS
destination: a
groupId: g1
esMapping:
  _index: customer
  _id: _id
  relations:
    customer_order:
      name: order
      parent: customer_id
  sql: "select concat('oid_', t.id) as _id, t.customer_id, t.tags, t.extra, u.name
        from biz_order t left join user u on u.id = t.customer_id"
  skips:
    - customer_id
  objFields:
    tags: array:;
    extra: object
