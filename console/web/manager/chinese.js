// The phrases that only the manager's pages have, in Chinese.

export const chinese = {
  "A name must not be empty, or begin with a dot.": "名称不能为空，也不能以点开头。",
  "A stored password shows as ********. Leave that in place to keep it.":
    "已保存的密码显示为 ********，不改动即保留原值。",
  "Admin port": "管理端口",
  "All its versions are deleted.": "将删除其所有版本。",
  "Cluster": "集群",
  "Clusters": "集群",
  "Configuration": "配置",
  "Current": "当前",
  "Delete": "删除",
  "Disable": "停用",
  "Discard changes": "放弃修改",
  "Each follows one database, on a node or on a cluster.": "每个实例跟踪一个数据库，运行在节点或集群上。",
  "Enable": "启用",
  "Force it: I have moved the cursors, or I accept that changes are skipped.":
    "强制执行：我已迁移位点，或接受跳过变更。",
  "Go on with mine": "继续我的修改",
  "If you go on, copy into your text what you want to keep of theirs. They may have changed a password too, which stars will keep.":
    "若继续，请把要保留的对方修改复制到你的配置中。对方也可能修改了密码，保留星号即沿用其密码。",
  "It runs on {nodes} at once. If that lasts, they do not meet in one place, and each delivers every change.":
    "它同时在 {nodes} 上运行。如果持续如此，说明这些节点没有使用同一个协调服务，每条变更都会被重复投递。",
  "It has no node to run on.": "没有可运行它的节点。",
  "It saves its cursors, and another node of the cluster takes over. Clients reconnect there.":
    "保存位点后由集群中的另一个节点接管，客户端会重连到该节点。",
  "It stops its instances, and all its versions are deleted. Its process stays.":
    "节点将停止其实例，其所有版本将被删除。进程不会退出。",
  "It stops, and all its versions are deleted. Its cursors stay where they are.":
    "实例将停止，其所有版本将被删除。位点保留在原处。",
  "It stops, and goes on from its cursors. What is unacknowledged is sent again.":
    "实例将停止，再从位点继续。未确认的变更会重新发送。",
  "Its instances go on from their cursors.": "其实例将从各自的位点继续。",
  "Its instances save their cursors and stop. The process stays, so it can be started from here.":
    "其实例将保存位点并停止。进程不会退出，可在此再次启动。",
  "Its nodes are told to take it up now.": "将通知相关节点立即应用。",
  "Its nodes start it from its cursors.": "节点将从其位点启动它。",
  "Its nodes stop it. Its cursors stay.": "节点将停止它，位点会保留。",
  "Its text, its passwords and its settings become a new version.":
    "该版本的配置、密码和各项设置将保存为新版本。",
  "Leave the text empty to start from the default.": "留空则使用默认配置。",
  "Line {n}": "第 {n} 行",
  "Lines": "行数",
  "Log": "日志",
  "Manager": "管理端",
  "Members": "成员",
  "New cluster": "新建集群",
  "New instance": "新建实例",
  "New node": "新建节点",
  "No node is known to run it. Choose one to see its log.": "尚未发现运行它的节点。请选择一个节点查看日志。",
  "Node": "节点",
  "Nodes": "节点",
  "Nodes that share one configuration, and stand in for each other.": "共用一份配置、互为备份的一组节点。",
  "None": "无",
  "Nothing differs, unless it is a hidden password.": "没有差异（隐藏的密码除外）。",
  "Nothing has changed.": "没有任何变化。",
  "Restart": "重启",
  "Review and save": "检查并保存",
  "Roll back": "回滚",
  "Roll back to version {n}?": "回滚到版本 {n}？",
  "Running instances": "运行中的实例",
  "Runs on": "运行于",
  "Save": "保存",
  "Saved": "最近保存",
  "Search": "搜索",
  "Servers that take their configuration from here.": "从这里获取配置的服务器。",
  "Somebody has saved version {n} since you opened this.": "你打开此页之后，有人保存了版本 {n}。",
  "Take version {n}": "改用版本 {n}",
  "The MySQL database or the ZooKeeper in which its nodes meet":
    "用于协调各节点的 MySQL 数据库或 ZooKeeper",
  "The configuration is valid.": "配置有效。",
  "The log on {node}": "{node} 上的日志",
  "The manager has done its part, but this may not be in force yet.": "管理端已完成操作，但可能尚未生效。",
  "Their changes": "对方的修改",
  "There are unsaved changes.": "有未保存的修改。",
  "There is nothing here.": "暂无内容。",
  "Version {n}": "版本 {n}",
  "Versions": "历史版本",
  "Wherever it runs": "当前运行它的节点",
  "While the node is in a cluster, it uses the cluster's text in place of this one.":
    "节点加入集群后使用集群的配置，此处的配置不生效。",
  "Your changes": "你的修改",
  "mysql://user:password@db:3306/canal_cluster, or zk1:2181,zk2:2181":
    "mysql://user:password@db:3306/canal_cluster 或 zk1:2181,zk2:2181",
  "{node} has logged nothing yet.": "{node} 上暂无日志。",
  "{node} has not got it yet. If that lasts, check that the node reaches the manager, and has canal.auto.scan = true.":
    "{node} 尚未获取到它。若持续如此，请确认该节点能连上管理端，且已设置 canal.auto.scan = true。",
  "{node} still runs it. If that lasts, check that the node reaches the manager, and has canal.auto.scan = true.":
    "{node} 仍在运行它。若持续如此，请确认该节点能连上管理端，且已设置 canal.auto.scan = true。",
  "{node} still runs {name}. Stop its process.": "{node} 仍在运行 {name}，请停止该节点的进程。",
  "{verb} {name}?": "{verb} {name}？",
};
