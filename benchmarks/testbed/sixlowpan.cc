// Prints, for each round, the seconds until the first of a chain of 802.15.4 radios has the bytes of
// all the others. The rounds share their connections.
//
// usage: sixlowpan NODES BYTES RUN ROUNDS
// All radios hear each other, and packets still go from each to the next, over IPv6 and 6LoWPAN.
// Each hop has a TCP connection, with Linux's sizes and timers. RUN chooses the random numbers.
#include <ns3/applications-module.h>
#include <ns3/core-module.h>
#include <ns3/internet-module.h>
#include <ns3/lr-wpan-module.h>
#include <ns3/mobility-module.h>
#include <ns3/sixlowpan-module.h>
using namespace ns3;

static const Time idle = Seconds(60);
static std::vector<Ptr<Socket>> senders;
static uint64_t bytes, awaited, rounds;
static Time start;

static void BeginRound() {
  start = Simulator::Now();
  awaited = bytes * senders.size();
  for (auto socket : senders) socket->Send(Create<Packet>(bytes));
}

static void Received(Ptr<const Packet> packet, const Address&) {
  awaited -= packet->GetSize();
  if (awaited == 0) {
    printf("%f\n", (Simulator::Now() - start).GetSeconds());
    if (--rounds == 0) Simulator::Stop();
    Simulator::Schedule(idle, &BeginRound);
  }
}

static void Relay(Ptr<Socket> socket, Ptr<const Packet> packet, const Address&) {
  socket->Send(Create<Packet>(packet->GetSize()));
}

int main(int, char** argv) {
  int count = atoi(argv[1]);
  bytes = atoi(argv[2]);
  rounds = atoi(argv[4]);
  RngSeedManager::SetRun(atoi(argv[3]));
  Config::SetDefault("ns3::TcpSocket::SegmentSize", UintegerValue(1280 - 40 - 32));
  Config::SetDefault("ns3::TcpSocket::SndBufSize", UintegerValue(bytes * count));
  Config::SetDefault("ns3::TcpSocket::DelAckTimeout", TimeValue(MilliSeconds(40)));
  Config::SetDefault("ns3::TcpSocket::DataRetries", UintegerValue(15));
  Config::SetDefault("ns3::TcpSocketBase::MinRto", TimeValue(MilliSeconds(200)));
  Config::SetDefault("ns3::Icmpv6L4Protocol::DAD", BooleanValue(false));

  NodeContainer nodes;
  nodes.Create(count);
  MobilityHelper places;
  places.SetPositionAllocator("ns3::GridPositionAllocator", "DeltaX", DoubleValue(10), "GridWidth",
                              UintegerValue(count));
  places.Install(nodes);
  LrWpanHelper wpan;
  NetDeviceContainer radios = wpan.Install(nodes);
  wpan.AssociateToPan(radios, 1);
  InternetStackHelper internet;
  internet.SetIpv4StackInstall(false);
  internet.Install(nodes);
  NetDeviceContainer devices = SixLowPanHelper().Install(radios);
  Ipv6AddressHelper addresses(Ipv6Address("fd00::"), Ipv6Prefix(64));
  Ipv6InterfaceContainer hosts = addresses.AssignWithoutOnLink(devices);
  NeighborCacheHelper().PopulateNeighborCache(hosts);
  for (int from = 0; from < count; from++) {
    auto routes = Ipv6StaticRoutingHelper().GetStaticRouting(nodes.Get(from)->GetObject<Ipv6>());
    for (int to = 0; to < count; to++) {
      if (to == from) continue;
      int next = to < from ? from - 1 : from + 1;
      routes->AddHostRouteTo(hosts.GetAddress(to, 1), hosts.GetAddress(next, 1), 1);
    }
  }

  PacketSinkHelper sink("ns3::TcpSocketFactory", Inet6SocketAddress(Ipv6Address::GetAny(), 1883));
  ApplicationContainer sinks = sink.Install(nodes);
  sinks.Get(0)->TraceConnectWithoutContext("Rx", MakeCallback(&Received));
  for (int from = 1; from < count; from++) {
    auto socket = Socket::CreateSocket(nodes.Get(from), TcpSocketFactory::GetTypeId());
    Inet6SocketAddress to(hosts.GetAddress(from - 1, 1), 1883);
    sinks.Get(from)->TraceConnectWithoutContext("Rx", MakeBoundCallback(&Relay, socket));
    Simulator::Schedule(Seconds(from), [=] { socket->Bind6(), socket->Connect(to); });
    senders.push_back(socket);
  }
  Simulator::Schedule(idle, &BeginRound);
  Simulator::Stop(Hours(rounds));
  Simulator::Run();
  return rounds != 0;
}
